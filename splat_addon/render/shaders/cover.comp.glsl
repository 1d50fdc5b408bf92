/* Adds a batch's coverage behind that of the nearer batches. */

void main()
{
  ivec2 size = textureSize(own, 0);
  int index = int(INVOCATION);
  if (index < size.x * size.y) {
    ivec2 texel = ivec2(index % size.x, index / size.x);
    float before = imageLoad(nearer, texel).x;
    imageStore(nearer, texel, vec4(before + (1.0 - before) * min(texelFetch(own, texel, 0).a, 1.0)));
  }
}
