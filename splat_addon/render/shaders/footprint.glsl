/* A projected splat, as two texels and, where its depth matters, a third for its slope.
 * Lengths are in pixels of the whole picture. */

#define FAINTEST (1.0 / 255.0)
/* exp(-4.5): the Gaussian is lowered so that it reaches zero at three standard deviations. */
#define GAUSSIAN_FLOOR 0.011108997

struct Footprint {
  vec2 centre;
  vec2 major; /* one standard deviation along the long axis */
  float minor;
  float cutoff; /* in standard deviations; zero when the splat is not drawn */
  float depth;
  /* Alpha up to 1 is opacity; above, 1 + the radius of a solid core; negative, Spark's density. */
  vec4 colour;
};

/* Colours are kept as 16-bit floats. Blender 5.2 has no packHalf2x16 on Metal. */
#define HALF_BIAS (112u << 10u)

uvec2 pack_colour(vec4 colour)
{
  uvec4 bits = floatBitsToUint(colour);
  uvec4 rounded = ((bits & 0x7FFFFFFFu) + 0x1000u) >> 13u;
  uvec4 halves = ((bits >> 16u) & 0x8000u) | (max(rounded, uvec4(HALF_BIAS)) - HALF_BIAS);
  return halves.xz | (halves.yw << 16u);
}

vec4 unpack_colour(uvec2 words)
{
  uvec4 halves = uvec4(words.x, words.x >> 16u, words.y, words.y >> 16u);
  uvec4 magnitude = halves & 0x7FFFu;
  uvec4 bits = ((magnitude + HALF_BIAS) << 13u) * min(magnitude, uvec4(1u));
  return uintBitsToFloat(((halves & 0x8000u) << 16u) | bits);
}

/* `minor` keeps a float's range, which long lenses need, and gives its lowest bits to `cutoff`. */
#define CUTOFF_MASK 0xFFFu
#define CUTOFF_STEPS 512.0

uvec4 pack_paint(Footprint f)
{
  uint minor = (floatBitsToUint(f.minor) + CUTOFF_MASK / 2u) & ~CUTOFF_MASK;
  uint cutoff = uint(f.cutoff * CUTOFF_STEPS) + 2u;
  return uvec4(minor | cutoff, floatBitsToUint(f.depth), pack_colour(f.colour));
}

Footprint unpack_footprint(uvec4 shape, uvec4 paint)
{
  Footprint f;
  f.centre = uintBitsToFloat(shape.xy);
  f.major = uintBitsToFloat(shape.zw);
  f.minor = uintBitsToFloat(paint.x & ~CUTOFF_MASK);
  f.cutoff = float(paint.x & CUTOFF_MASK) / CUTOFF_STEPS;
  f.depth = uintBitsToFloat(paint.y);
  f.colour = unpack_colour(paint.zw);
  return f;
}

vec2 minor_axis(Footprint f)
{
  return vec2(-f.major.y, f.major.x) * (f.minor * inversesqrt(max(dot(f.major, f.major), 1e-12)));
}

/* The share of it inside (x, y, width, height), by a logistic fit to the Gaussian. */
float share_inside(Footprint f, vec4 window)
{
  vec2 minor = minor_axis(f);
  vec2 deviation = sqrt(f.major * f.major + minor * minor);
  vec2 from_low = clamp(1.7 * (f.centre - window.xy) / deviation, -30.0, 30.0);
  vec2 from_high = clamp(1.7 * (f.centre - window.xy - window.zw) / deviation, -30.0, 30.0);
  vec2 inside = 1.0 / (1.0 + exp(-from_low)) - 1.0 / (1.0 + exp(-from_high));
  return inside.x * inside.y;
}

/* The integral of its alpha, in pixels. */
float area_of(Footprint f)
{
  return 6.28318531 * length(f.major) * f.minor * abs(f.colour.a);
}

/* So large that it is not pruned while even a little of it shows: see cover.comp.glsl. */
#define LARGE_PIXELS 16.0

bool is_large(Footprint f)
{
  return area_of(f) >= LARGE_PIXELS;
}
