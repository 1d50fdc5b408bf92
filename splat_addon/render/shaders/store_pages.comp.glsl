/* Copies pages into the pool. A staging row is 64 records, 16 texels of extras, then the slot. */

void main()
{
  uint index = INVOCATION;
  if (index >= uint(count)) {
    return;
  }
  int page = int(index >> 6u);
  int lane = int(index & 63u);
  uint slot = uint(texelFetch(staging, ivec2(80, page), 0).x);
  ivec2 place = at(slot * 64u + uint(lane), pool_bits);
  uvec4 four = floatBitsToUint(texelFetch(staging, ivec2(64 + lane / 4, page), 0));
  imageStore(records, place, floatBitsToUint(texelFetch(staging, ivec2(lane, page), 0)));
  imageStore(extras, place, uvec4(four[lane & 3]));
}
