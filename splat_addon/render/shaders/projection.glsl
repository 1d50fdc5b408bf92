/* A splat's footprint in the picture, and its colour. */

#define ANTIALIASED 1
#define SPARK 2

vec4 quaternion_xyzw(Splat s)
{
  vec3 b = vec3(uvec3(s.record.x, s.record.y, s.record.z) >> 24u);
  if (s.rotation == 0 || s.rotation == REFINED) {
    b += eighths(s.rotation == REFINED ? s.extra >> 9u : 0u);
    vec3 kept = (b * (2.0 / 255.0) - 1.0) * 0.70710678;
    float rest = sqrt(max(0.0, 1.0 - dot(kept, kept)));
    uint left_out = (s.extra >> 18u) & 3u;
    vec4 wxyz = left_out == 0u ? vec4(rest, kept) :
                left_out == 1u ? vec4(kept.x, rest, kept.yz) :
                left_out == 2u ? vec4(kept.xy, rest, kept.z) :
                                 vec4(kept, rest);
    return normalize(wxyz.yzwx);
  }
  vec3 axis = (b - 128.0) / 127.0;
  float turn = length(axis);
  if (s.rotation == 2) {
    vec2 flat_axis = b.xy * (2.0 / 255.0) - 1.0;
    float height = 1.0 - abs(flat_axis.x) - abs(flat_axis.y);
    axis = vec3(flat_axis - (step(0.0, flat_axis) * 2.0 - 1.0) * max(-height, 0.0), height);
    turn = b.z / 255.0;
  }
  return vec4(axis * (sin(turn * 1.57079633) / max(length(axis), 1e-9)), cos(turn * 1.57079633));
}

vec3 rotate_back(vec4 q, vec3 v)
{
  return v + 2.0 * cross(q.xyz, cross(q.xyz, v) - q.w * v);
}

/* The columns are how far each of the splat's axes reaches along x and y, in pixels, and in depth. */
mat3 screen_axes(Splat s, float size)
{
#if PROJECTION == PERSPECTIVE
  vec2 tangent = clamped_tangent(s);
  vec3 across = (s.right.xyz - tangent.x * s.forward.xyz) / s.depth;
  vec3 upward = (s.up.xyz - tangent.y * s.forward.xyz) / s.depth;
  vec3 away = s.forward.xyz;
#elif PROJECTION == ORTHOGRAPHIC
  vec3 across = s.right.xyz;
  vec3 upward = s.up.xyz;
  vec3 away = s.forward.xyz;
#else
  vec3 p = s.position / s.depth;
  float level = max(length(p.xz), 0.005); /* longitude is singular at the poles */
  vec3 across = (p.z * s.right.xyz - p.x * s.forward.xyz) / (level * level * s.depth);
  vec3 upward = (level * s.up.xyz - p.y / level * (p.x * s.right.xyz + p.z * s.forward.xyz)) / s.depth;
  vec3 away = p.x * s.right.xyz + p.y * s.up.xyz + p.z * s.forward.xyz;
#endif
  vec4 q = quaternion_xyzw(s);
  vec3 scale = splat_scale(s) * size;
  vec3 u = rotate_back(q, across * lens.x) * scale;
  vec3 v = rotate_back(q, upward * lens.y) * scale;
  return mat3(u, v, rotate_back(q, away) * scale);
}

float determinant_of(vec3 covariance)
{
  return max(covariance.x * covariance.z - covariance.y * covariance.y, 0.0);
}

bool has_mark(Splat s, uint lane, uint mark)
{
  return ((list_word(s.directory + s.overlay + 2u * mark + (lane >> 5u)) >> (lane & 31u)) & 1u) != 0u;
}

vec3 splat_colour(Splat s, uint lane, vec3 offset, vec4 style)
{
  vec3 colour = vec3(table_texel(s.table, 256u + byte_of(s.record.w, 0u)).x,
                     table_texel(s.table, 256u + byte_of(s.record.w, 1u)).y,
                     table_texel(s.table, 256u + byte_of(s.record.w, 2u)).z);
#if BANDS > 0
  vec3 direction = PROJECTION == ORTHOGRAPHIC ? placement_texel(s.placement + 6u).yzw : s.from_eye;
  colour += harmonics(s, lane, normalize(direction), int(style.y));
#endif
  colour = vec3(dot(placement_texel(s.placement + 7u).xyz, colour),
                dot(placement_texel(s.placement + 8u).xyz, colour),
                dot(placement_texel(s.placement + 9u).xyz, colour));
  colour = clamp(colour + offset, 0.0, 1000.0);
  if (style.w > 1.0) {
    if (has_mark(s, lane, 0u)) {
      colour = 0.25 * colour + vec3(0.8, 0.42, 0.0);
    }
    else if (has_mark(s, lane, 1u)) {
      colour = 0.3 * colour + vec3(0.6, 0.0, 0.25);
    }
  }
  else if (style.w > 0.0) {
    vec3 overlay = vec3((uvec3(s.overlay) >> uvec3(0u, 8u, 16u)) & 255u) / 255.0;
    colour = overlay * (0.45 + 0.55 * min(dot(colour, vec3(0.3, 0.6, 0.1)) * 1.5, 1.0));
  }
  return colour;
}

/* Along a ray, a Gaussian is densest at a depth that is linear across its footprint: that of the
 * regression of depth on the pixel. This is its change for one deviation along each axis. */
vec2 depth_slope(mat3 axes, Footprint f, float largest)
{
  vec2 with_depth = vec2(dot(axes[2], axes[0]), dot(axes[2], axes[1]));
  float shrunk = dot(f.major, f.major) / largest;
  return shrunk * vec2(dot(with_depth, f.major) / dot(f.major, f.major),
                       dot(with_depth, minor_axis(f)) / (f.minor * f.minor));
}

struct Projected {
  Footprint footprint;
  vec2 slope;
};

Projected project(Splat s, uint number)
{
  vec4 tone = placement_texel(s.placement + 4u);  /* the grade's offset, opacity */
  vec4 style = placement_texel(s.placement + 5u); /* size, SH bands, points, overlay */
  float opacity = table_texel(s.table, byte_of(s.record.w, 3u)).w * tone.a;
  mat3 axes = screen_axes(s, style.x);
  /* (xx, xy, yy) in square pixels. */
  vec3 bare = vec3(dot(axes[0], axes[0]), dot(axes[0], axes[1]), dot(axes[1], axes[1]));
  if (style.z > 0.0) {
    bare = vec3(0.0);
    opacity = opacity > 0.05 ? 1.2 : 0.0;
    s.model = 0;
  }

  float blur = s.model == ANTIALIASED ? 0.1 : 0.3;
  vec3 covariance = bare + vec3(blur, 0.0, blur);
  /* Expanded so that a needle's determinant cannot cancel to nothing. */
  float determinant_after = determinant_of(bare) + blur * (bare.x + bare.z + blur);
  float kept_energy = sqrt(determinant_of(bare) / determinant_after);
  opacity *= s.model == ANTIALIASED ? kept_energy : 1.0;

  Footprint f;
  if (s.model == SPARK && opacity > 1.0) {
    opacity = min(opacity, 5.0);
    f.cutoff = 2.82842712 + 0.7 * (opacity - 1.0);
    opacity = min(-opacity * kept_energy, -1e-4);
  }
  else if (opacity > 1.0) {
    f.cutoff = 3.0;
    opacity = 1.0 + sqrt(0.25954949 + 0.53988 * (min(opacity, 3.0) - 1.0)) - 0.50946;
  }
  else {
    f.cutoff = sqrt(max(0.0, -2.0 * log(FAINTEST / max(opacity, 1e-6) + GAUSSIAN_FLOOR)));
  }

  float difference = 0.5 * (covariance.x - covariance.z);
  float spread = length(vec2(difference, covariance.y));
  float larger = 0.5 * (covariance.x + covariance.z) + spread;
  vec2 direction = difference >= 0.0 ? vec2(difference + spread, covariance.y) :
                                       vec2(covariance.y, spread - difference);
  direction = spread > 1e-6 * larger ? normalize(direction / larger) : vec2(1.0, 0.0);
  float shrink = min(1.0, largest_radius / (3.0 * sqrt(larger)));
  f.major = direction * (sqrt(larger) * shrink);
  f.minor = sqrt(determinant_after / larger) * shrink;
  f.centre = splat_pixel(s);
  f.depth = s.depth;
  f.colour = vec4(splat_colour(s, number & 63u, tone.rgb, style), opacity);
  bool is_finite = all_finite(vec4(f.centre, f.major)) && all_finite(vec4(larger, f.minor, f.cutoff, 0.0));
  bool is_usable = is_finite && larger < 1e18 && f.minor > 0.0 && abs(f.centre.x) + abs(f.centre.y) < 1e9;
  f.cutoff = is_usable ? f.cutoff : 0.0;
  Projected projected;
  projected.footprint = f;
  projected.slope = style.z > 0.0 ? vec2(0.0) : depth_slope(axes, f, larger);
  return projected;
}
