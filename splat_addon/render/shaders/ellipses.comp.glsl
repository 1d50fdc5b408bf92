/* Describes the footprint of every lane of some spans, for the CPU to measure: see ellipses.py. */

uint log_byte(float value)
{
  return uint(clamp(log2(max(value, 1e-20)) * float(STEPS_PER_OCTAVE) + float(ONE_STEP) + 0.5, 0.0, 255.0));
}

#if OCCLUDED
bool is_behind_occluder(Footprint f)
{
  float mapped = dot(depth_mapping, vec3(1.0, f.depth, 1.0 / max(f.depth, 1e-20)));
  vec2 minor = minor_axis(f);
  bool is_behind = true;
  for (int i = 0; i < 5; i++) {
    vec2 away = i == 4 ? vec2(0.0) : (i < 2 ? f.major : minor) * ((i & 1) == 0 ? 1.5 : -1.5);
    vec2 place = clamp((f.centre + away - region.xy) / region.zw, 0.0, 0.9999);
    is_behind = is_behind && mapped > texelFetch(occluder, ivec2(place * grid), 0).x;
  }
  return is_behind;
}
#endif

void main()
{
  uint index = INVOCATION;
  if (index >= uint(count)) {
    return;
  }
  uint number = uint(first) + index;
  uvec4 span = list_texel(2u * (number >> 6u));
  Splat s = load_splat(number, span.x);
  Footprint f = project(s, number).footprint;
  uint key = splat_key(s, vec2(-3e38, 3e38));
  bool is_drawn = has_lane(span, number & 63u) && key != CULLED_KEY && f.cutoff > 0.0;
#if OCCLUDED
  is_drawn = is_drawn && !is_behind_occluder(f);
#endif

  float scale = grid.x / region.z;
  vec2 centre = (f.centre - region.xy) / region.zw * grid;
  uvec2 texel = uvec2(clamp(centre, vec2(0.0), grid - 0.5));
  float area = area_of(f) * share_inside(f, region) * scale * scale;
  uint is_wide = length(f.major) * scale > 0.9 ? 1u : 0u;
  uint spot = (log_byte(area) << 24u) | (is_wide << 23u) | (texel.y * uint(grid.x) + texel.x);

  uvec2 fixed_centre = uvec2(clamp(centre / grid * float(PICTURE_STEPS) + 32768.5, 0.0, 65535.0));
  uint angle = uint(fract(atan(f.major.y, f.major.x) / 3.14159265 + 1.0) * 256.0 + 0.5) & 255u;
  uint shape = log_byte(length(f.major) * scale) | (log_byte(f.minor * scale) << 8u) | (angle << 16u) |
               (log_byte(f.colour.a < 0.0 ? min(-f.colour.a, 1.0) : f.colour.a) << 24u);
  imageStore(words, at(index, SORT_BITS), uvec4(is_drawn ? ~key : 0u));
  imageStore(words, at(uint(count) + index, SORT_BITS), uvec4(spot));
  uint pair = 2u * (uint(count) + index);
  imageStore(words, at(pair, SORT_BITS), uvec4(fixed_centre.x | (fixed_centre.y << 16u)));
  imageStore(words, at(pair + 1u, SORT_BITS), uvec4(shape));
}
