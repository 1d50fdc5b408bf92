/* Adds a batch's coverage behind that of the nearer batches, and notes its depth and placement
 * wherever it takes a pixel past one of three shares of that pixel's whole opacity. */

void main()
{
  ivec2 size = textureSize(own, 0);
  int index = int(INVOCATION);
  if (index >= size.x * size.y) {
    return;
  }
  ivec2 texel = ivec2(index % size.x, index / size.x);
  vec4 batch = texelFetch(own, texel, 0);
  if (batch.a <= 0.0) {
    return;
  }
  float before = imageLoad(nearer, texel).x;
  float after = before + (1.0 - before) * min(batch.a, 1.0);
  imageStore(nearer, texel, vec4(after));
  vec3 levels = shares * texelFetch(opacity, texel, 0).x;
  vec4 found = vec4(batch.xy / batch.a, 0.0, 0.0);
  if (before < levels.x && levels.x <= after) {
    imageStore(front, texel, found);
  }
  if (before < levels.y && levels.y <= after) {
    imageStore(middle, texel, found);
  }
  if (before < levels.z && levels.z <= after) {
    imageStore(back, texel, found);
  }
}
