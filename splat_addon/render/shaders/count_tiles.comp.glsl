/* How often each digit occurs in each tile. */

void main()
{
  sums[LANE] = 0u;
  synchronise();
  uint end = min(uint(count), (GROUP + 1u) * TILE);
  for (uint i = GROUP * TILE + LANE; i < end; i += DIGITS) {
    atomicAdd(sums[byte_of(texelFetch(keys, at(i, SORT_BITS), 0).x, uint(key_byte))], 1u);
  }
  synchronise();
  if (GROUP < TILES) {
    imageStore(counters, at(LANE * TILES + GROUP, SORT_BITS), uvec4(sums[LANE]));
  }
}
