/* For one digit: turns each tile's count into that of all tiles before it, and keeps the total. */

void main()
{
  uint each = (TILES + DIGITS - 1u) / DIGITS;
  uint first = GROUP * TILES + min(LANE * each, TILES);
  uint end = GROUP * TILES + min((LANE + 1u) * each, TILES);
  uint own = 0u;
  for (uint i = first; i < end; i++) {
    own += imageLoad(counters, at(i, SORT_BITS)).x;
  }
  uint total = sum_below(own);
  for (uint i = first; i < end; i++) {
    uint value = imageLoad(counters, at(i, SORT_BITS)).x;
    imageStore(counters, at(i, SORT_BITS), uvec4(total));
    total += value;
  }
  if (LANE == DIGITS - 1u) {
    imageStore(counters, at(DIGITS * TILES + GROUP, SORT_BITS), uvec4(total));
  }
}
