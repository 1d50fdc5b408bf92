/* Copies part of an order that the CPU sorted. Splat numbers are exact as floats. */

void main()
{
  uint index = INVOCATION;
  if (index < uint(count)) {
    uint number = uint(texelFetch(staging, at(index, SORT_BITS), 0).x);
    imageStore(elements, at(uint(first) + index, SORT_BITS), uvec4(number));
  }
}
