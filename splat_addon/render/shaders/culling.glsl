/* Which splats a pass draws, and their sort keys: ascending is far to near, with culled splats last. */

#define CULLED_KEY 0xFFFFFFFFu

#if CROPS
bool survives_crops(Splat s)
{
  uint crops = uint(placement_texel(s.placement + 6u).x);
  bool must_be_inside = false;
  bool is_inside = false;
  bool is_removed = false;
  for (uint i = 0u; i < crops; i++) {
    uint first = s.placement + 10u + 4u * i;
    vec4 x = placement_texel(first);
    vec4 y = placement_texel(first + 1u);
    vec4 z = placement_texel(first + 2u);
    vec4 rest = placement_texel(first + 3u);
    vec3 p = seen_from(s, vec3(x.w, y.w, z.w), rest.xyz);
    vec3 q = abs(vec3(dot(x.xyz, p), dot(y.xyz, p), dot(z.xyz, p)));
    bool is_ellipsoid = (int(rest.w) & 1) != 0;
    bool keeps = (int(rest.w) & 2) != 0;
    bool inside = (is_ellipsoid ? length(q) : max(q.x, max(q.y, q.z))) <= 1.0;
    must_be_inside = must_be_inside || keeps;
    is_inside = is_inside || (keeps && inside);
    is_removed = is_removed || (!keeps && inside);
  }
  return !is_removed && (is_inside || !must_be_inside);
}
#endif

bool may_touch_region(Splat s)
{
  vec3 scale = splat_scale(s);
  if (min(scale.x, min(scale.y, scale.z)) < 0.0) {
    return false;
  }
#if PROJECTION == EQUIRECTANGULAR
  return true;
#else
  float stretch = placement_texel(s.placement + 3u).w;
  vec2 reach = lens.xy * (max(scale.x, max(scale.y, scale.z)) * stretch * (s.model == 2 ? 5.7 : 3.0));
#  if PROJECTION == PERSPECTIVE
  vec2 tangent = clamped_tangent(s);
  reach *= sqrt(1.0 + tangent * tangent) / s.depth;
#  endif
  reach = min(reach, largest_radius * (s.model == 2 ? 1.9 : 1.0));
  vec2 outside = abs(splat_pixel(s) - region.xy - 0.5 * region.zw) - 0.5 * region.zw;
  return outside.x < reach.x + 3.5 && outside.y < reach.y + 3.5;
#endif
}

uint splat_key(Splat s, vec2 depths)
{
  bool drawn = all_finite(vec4(s.position, s.depth)) && s.depth > picture.z && s.depth <= picture.w &&
               s.depth >= depths.x && s.depth < depths.y && may_touch_region(s);
#if CROPS
  drawn = drawn && survives_crops(s);
#endif
  uint bits = floatBitsToUint(s.depth);
  uint key = (bits >> 31u) == 0u ? 0x7FFFFFFFu - bits : bits;
  return drawn ? key : CULLED_KEY;
}
