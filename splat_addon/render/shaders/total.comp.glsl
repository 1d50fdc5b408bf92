/* Sums the splats' weights over each span. */

void main()
{
  uint index = INVOCATION;
  if (index >= uint(count)) {
    return;
  }
  uvec4 span = list_texel(2u * index);
  uint end = span.y + uint(bitCount(span.z)) + uint(bitCount(span.w));
  float total = 0.0;
  for (uint element = span.y; element < end; element++) {
    total += uintBitsToFloat(texelFetch(weights, at(element, SORT_BITS), 0).x);
  }
  imageStore(totals, at(index, LIST_BITS), vec4(total));
}
