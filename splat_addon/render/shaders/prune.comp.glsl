/* Clears the footprints of the weighed splats that a selection would leave out. */

void main()
{
  uint index = INVOCATION;
  if (index >= uint(count)) {
    return;
  }
  uint sorted = texelFetch(order, at(uint(first) + index, SORT_BITS), 0).x;
  if ((sorted >> 24u) == CULLED_BYTE) {
    return;
  }
  uint word = texelFetch(weights, at(element_of_number(sorted & SPLAT_MASK), SORT_BITS), 0).x;
  if (worth_of(unpack_weights(word)) < least_pixels) {
    imageStore(footprints, at(2u * index, FOOTPRINT_BITS), uvec4(0u));
    imageStore(footprints, at(2u * index + 1u, FOOTPRINT_BITS), uvec4(0u));
  }
}
