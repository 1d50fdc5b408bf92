/* A projected splat, as two texels. Lengths are in pixels of the whole picture. */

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

Footprint unpack_footprint(uvec4 shape, uvec4 paint)
{
  Footprint f;
  vec2 lengths = unpackHalf2x16(paint.x);
  f.centre = uintBitsToFloat(shape.xy);
  f.major = uintBitsToFloat(shape.zw);
  f.minor = lengths.x;
  f.cutoff = lengths.y;
  f.depth = uintBitsToFloat(paint.y);
  f.colour = vec4(unpackHalf2x16(paint.z), unpackHalf2x16(paint.w));
  return f;
}

vec2 minor_axis(Footprint f)
{
  return vec2(-f.major.y, f.major.x) * (f.minor * inversesqrt(max(dot(f.major, f.major), 1e-12)));
}
