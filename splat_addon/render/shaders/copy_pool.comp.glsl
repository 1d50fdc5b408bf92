/* Copies a pool into a larger one, slot for slot. */

void main()
{
  uint index = INVOCATION;
  if (index < uint(count)) {
    imageStore(records, at(index, pool_bits), texelFetch(old_records, at(index, old_bits), 0));
    imageStore(extras, at(index, pool_bits), texelFetch(old_extras, at(index, old_bits), 0));
  }
}
