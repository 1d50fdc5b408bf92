/* A span is two texels: (pool slot, first element, mask low, mask high), then
 * (chunk table, placement, palette directory, overlay colour). With marks, the last is how far
 * past the palette directory their masks lie. */
uvec4 list_texel(uint index)
{
  return texelFetch(spans, at(index, LIST_BITS), 0);
}

uint list_word(uint index)
{
  return list_texel(index >> 2u)[index & 3u];
}

bool has_lane(uvec4 span, uint lane)
{
  return (((lane < 32u ? span.z : span.w) >> (lane & 31u)) & 1u) != 0u;
}

/* Where the lane stands before the sort: selected lanes are packed without gaps. */
uint element_of(uvec4 span, uint lane)
{
  uint below = (1u << (lane & 31u)) - 1u;
  uint low = lane < 32u ? span.z & below : span.z;
  uint high = lane < 32u ? 0u : span.w & below;
  return span.y + uint(bitCount(low)) + uint(bitCount(high));
}

/* The same, for a splat's number in the sorted order. */
uint element_of_number(uint number)
{
  return element_of(list_texel(2u * (number >> 6u)), number & 63u);
}
