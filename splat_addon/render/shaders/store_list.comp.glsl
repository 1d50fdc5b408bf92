/* Copies part of a draw list. Two texels of halves make one of words. */

void main()
{
  uint index = INVOCATION;
  if (index < uint(count)) {
    vec4 front = texelFetch(staging, at(2u * index, LIST_BITS), 0);
    vec4 back = texelFetch(staging, at(2u * index + 1u, LIST_BITS), 0);
    imageStore(spans, at(uint(first) + index, LIST_BITS), uvec4(join_halves(front), join_halves(back)));
  }
}
