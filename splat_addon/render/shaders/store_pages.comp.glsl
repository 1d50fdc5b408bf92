/* Copies pages into the pool. A staging row holds halves: 64 records, their extras, then the slot. */

void main()
{
  uint index = INVOCATION;
  if (index >= uint(count)) {
    return;
  }
  int page = int(index >> 6u);
  int lane = int(index & 63u);
  uint slot = join_halves(texelFetch(staging, ivec2(160, page), 0)).x;
  ivec2 place = at(slot * 64u + uint(lane), pool_bits);
  uvec2 front = join_halves(texelFetch(staging, ivec2(2 * lane, page), 0));
  uvec2 back = join_halves(texelFetch(staging, ivec2(2 * lane + 1, page), 0));
  uvec2 two_extras = join_halves(texelFetch(staging, ivec2(128 + lane / 2, page), 0));
  imageStore(records, place, uvec4(front, back));
  imageStore(extras, place, uvec4(two_extras[lane & 1]));
}
