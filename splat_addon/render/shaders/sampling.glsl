/* Where a footprint is looked up in a measurement, which is a small picture of `region`. */

#define SAMPLES 5

/* Its centre, and a point to each side along both axes. */
vec2 sample_of(Footprint f, int i)
{
  vec2 axis = i < 3 ? f.major : minor_axis(f);
  return f.centre + (i == 0 ? 0.0 : i % 2 == 0 ? 1.5 : -1.5) * axis;
}

ivec2 measured_texel(vec2 pixel, ivec2 size)
{
  vec2 place = (pixel - region.xy) / region.zw;
  if (wraps != 0) {
    place.x = fract(place.x);
  }
  return clamp(ivec2(place * vec2(size)), ivec2(0), size - 1);
}
