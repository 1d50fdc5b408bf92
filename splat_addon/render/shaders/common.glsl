/* Flat arrays live in 2D textures whose width is a power of two. */
ivec2 at(uint index, int width_bits)
{
  return ivec2(int(index & ((1u << uint(width_bits)) - 1u)), int(index >> uint(width_bits)));
}

/* Dispatches are two-dimensional because one axis holds only 65,535 groups. */
#define INVOCATION (gl_GlobalInvocationID.y * GRID_WIDTH + gl_GlobalInvocationID.x)

/* An element of the sort is a 24-bit splat number (64 * span + lane) below one byte of its key. */
#define SPLAT_MASK 0xFFFFFFu
#define CULLED_BYTE 0xFFu

uint byte_of(uint word, uint index)
{
  return (word >> (8u * index)) & 255u;
}

/* Two words, from the floats that carry their low and high halves (transfers.py). */
uvec2 join_halves(vec4 halves)
{
  return uvec2(halves.xz) | (uvec2(halves.yw) << 16u);
}

/* By the exponent's bits: Metal's fast math may assume that no comparison meets a NaN. */
bool all_finite(vec4 values)
{
  uvec4 exponents = floatBitsToUint(values) & 0x7F800000u;
  return max(max(exponents.x, exponents.y), max(exponents.z, exponents.w)) != 0x7F800000u;
}
