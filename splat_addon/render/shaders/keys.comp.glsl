/* The portable sort stores no keys. Each element carries one byte of its key, and this shader
 * supplies the next. One call site serves every byte, so that all four come from the same float. */

void main()
{
  uint index = INVOCATION;
  if (index >= uint(count)) {
    return;
  }
  uint number = key_byte == 0 ? index : imageLoad(elements, at(index, SORT_BITS)).x & SPLAT_MASK;
  uvec4 span = list_texel(2u * (number >> 6u));
  if (!has_lane(span, number & 63u)) {
    return;
  }
  uint key = splat_key(load_splat(number, span.x), slab);
  /* Backwards, so that of two splats at one depth the earlier row is in front, as the makers draw it. */
  ivec2 place = at(key_byte == 0 ? uint(last) - element_of(span, number & 63u) : index, SORT_BITS);
  imageStore(elements, place, uvec4(number | (byte_of(key, uint(key_byte)) << 24u)));
  if (keep_keys != 0) {
    imageStore(keys, place, uvec4(key));
  }
}
