/* One half of a stable four-bit radix pass: count digits, or with SCATTER move the elements.
 *
 * Each invocation walks its own block in order. That needs no shared memory and no atomics, which
 * Blender's Python API does not offer on every back end, and it makes ties repeatable. */

void main()
{
  uint block = INVOCATION;
  uint blocks = (uint(count) + BLOCK - 1u) / BLOCK;
  if (block >= blocks) {
    return;
  }
  uint next[16];
  for (uint digit = 0u; digit < 16u; digit++) {
#if SCATTER
    next[digit] = imageLoad(counters, at(digit * blocks + block, SORT_BITS)).x;
#else
    next[digit] = 0u;
#endif
  }
  uint end = min(uint(count), (block + 1u) * BLOCK);
  for (uint i = block * BLOCK; i < end; i++) {
    uint element = texelFetch(unsorted, at(i, SORT_BITS), 0).x;
    uint digit = (element >> uint(digit_shift)) & 15u;
#if SCATTER
    imageStore(sorted, at(next[digit], SORT_BITS), uvec4(element));
#endif
    next[digit] += 1u;
  }
#if !SCATTER
  for (uint digit = 0u; digit < 16u; digit++) {
    imageStore(counters, at(digit * blocks + block, SORT_BITS), uvec4(next[digit]));
  }
#endif
}
