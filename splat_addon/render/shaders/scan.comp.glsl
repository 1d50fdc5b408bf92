/* One tier of an exclusive prefix sum. tier = (first, length, first of the tier above or -1). */

void main()
{
  uint block = INVOCATION;
  if (block * BLOCK >= uint(tier.y)) {
    return;
  }
  ivec2 above = at(uint(max(tier.z, 0)) + block, SORT_BITS);
  uint total = (descending != 0 && tier.z >= 0) ? imageLoad(counters, above).x : 0u;
  uint end = min(uint(tier.y), (block + 1u) * BLOCK);
  for (uint i = block * BLOCK; i < end; i++) {
    ivec2 place = at(uint(tier.x) + i, SORT_BITS);
    uint value = imageLoad(counters, place).x;
    if (descending != 0) {
      imageStore(counters, place, uvec4(total));
    }
    total += value;
  }
  if (descending == 0) {
    imageStore(counters, above, uvec4(total));
  }
}
