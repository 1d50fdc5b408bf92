/* On OpenGL, clearing through a framebuffer is not ordered after the sort's writes to the same texture. */

void main()
{
  uint index = INVOCATION;
  if (index < uint(count)) {
    imageStore(weights, at(index, SORT_BITS), uvec4(0u));
  }
}
