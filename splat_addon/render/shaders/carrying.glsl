/* `shift` is the pixels by which a point at unit depth can move, in units of the widest harmless gap. */
bool is_another_surface(float start, float depth, float shift)
{
  return start > 0.0 && shift * (depth - start) > start * max(depth, start);
}

/* A carried weight is the upper halves of two floats: what a splat contributes, and what it would if only
 * those that are sure to could hide it. 0 is "not measured". */
uint pack_weights(vec2 pixels)
{
  uvec2 bits = floatBitsToUint(max(pixels, vec2(1e-9)));
  return (bits.x & 0xFFFF0000u) | (bits.y >> 16u);
}

vec2 unpack_weights(uint word)
{
  return uintBitsToFloat(uvec2(word & 0xFFFF0000u, word << 16u));
}

/* Of its own contribution, what a splat counts for while what hides it may cease to. */
#define HIDDEN_WORTH 0.5

float worth_of(vec2 pixels)
{
  return max(pixels.x, HIDDEN_WORTH * pixels.y);
}
