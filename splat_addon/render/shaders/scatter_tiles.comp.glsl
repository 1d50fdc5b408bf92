/* Moves a tile's keys and elements to their places, a workgroup's width at a time.
 *
 * Lanes with one digit mark themselves in its mask, and each counts the marks below its own. So ties
 * keep their order, whichever lane runs first. */

#define MASK_WORDS (DIGITS / 32u)

WORKGROUP_MEMORY uint masks[MASK_WORDS * DIGITS];
WORKGROUP_MEMORY uint places[DIGITS];

void main()
{
  uint tile = min(GROUP, TILES - 1u);
  uint total = texelFetch(counters, at(DIGITS * TILES + LANE, SORT_BITS), 0).x;
  uint next = sum_below(total) + texelFetch(counters, at(LANE * TILES + tile, SORT_BITS), 0).x;
  for (uint word = 0u; word < MASK_WORDS; word++) {
    masks[word * DIGITS + LANE] = 0u;
  }
  uint own_word = LANE / 32u;
  uint own_bit = 1u << (LANE % 32u);
  for (uint first = 0u; first < TILE; first += DIGITS) {
    uint index = GROUP * TILE + first + LANE;
    bool is_live = index < uint(count);
    ivec2 source = at(min(index, uint(count) - 1u), SORT_BITS);
    uint key = texelFetch(keys, source, 0).x;
    uint digit = byte_of(key, uint(key_byte));
    places[LANE] = next;
    synchronise();
    if (is_live) {
      atomicOr(masks[own_word * DIGITS + digit], own_bit);
    }
    synchronise();
    uint place = places[digit] + uint(bitCount(masks[own_word * DIGITS + digit] & (own_bit - 1u)));
    for (uint word = 0u; word < MASK_WORDS; word++) {
      place += word < own_word ? uint(bitCount(masks[word * DIGITS + digit])) : 0u;
      next += uint(bitCount(masks[word * DIGITS + LANE]));
    }
    synchronise();
    for (uint word = 0u; word < MASK_WORDS; word++) {
      masks[word * DIGITS + LANE] = 0u;
    }
    if (is_live) {
      uint number = texelFetch(unsorted, source, 0).x & SPLAT_MASK;
      imageStore(sorted_keys, at(place, SORT_BITS), uvec4(key));
      imageStore(sorted, at(place, SORT_BITS), uvec4(number | (key & ~SPLAT_MASK)));
    }
  }
}
