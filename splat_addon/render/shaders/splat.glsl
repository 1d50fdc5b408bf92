/* Reads a quantised row (core/chunk.py) and places its centre in the picture.
 * lens = (focal, centre); picture = (width, height, near, far); region = (x, y, width, height). */

#define PERSPECTIVE 0
#define ORTHOGRAPHIC 1
#define EQUIRECTANGULAR 2
#define REFINED 3

struct Splat {
  uvec4 record;
  uint extra;
  int table;
  uint placement;
  uint directory;
  uint overlay;
  int rotation;
  int model;
  /* In file coordinates, the centre is anchor + anchor_rest + offset. One float could not hold it. */
  vec3 anchor;
  vec3 anchor_rest;
  vec3 offset;
  vec3 from_eye;
  /* Rows of the file-to-camera matrix, with depth in place of z. The eye is in w. */
  vec4 right;
  vec4 up;
  vec4 forward;
  vec3 position;
  float depth;
};

vec4 table_texel(int table, uint index)
{
  return texelFetch(tables, ivec2(int(index), table), 0);
}

vec4 placement_texel(uint index)
{
  return texelFetch(placements, at(index, PLACEMENT_BITS), 0);
}

/* exp(t) - 1, without the cancellation near zero. */
vec3 exp_minus_one(vec3 t)
{
  vec3 tail = 1.0 / 24.0 + t * (1.0 / 120.0 + t * (1.0 / 720.0));
  vec3 series = t * (1.0 + t * (0.5 + t * (1.0 / 6.0 + t * tail)));
  vec3 is_large = step(vec3(0.25), t);
  return is_large * (exp(t) - 1.0) + (1.0 - is_large) * series;
}

/* The splat's centre relative to point + rest. The clamp keeps a compiler from reordering the sum. */
vec3 seen_from(Splat s, vec3 point, vec3 rest)
{
  return clamp(s.anchor - point, -1e30, 1e30) + (s.anchor_rest - rest) + s.offset;
}

Splat load_splat(uint number, uint slot)
{
  Splat s;
  uvec4 owner = list_texel(2u * (number >> 6u) + 1u);
  ivec2 row = at(slot * 64u + (number & 63u), pool_bits);
  s.record = texelFetch(records, row, 0);
  s.extra = texelFetch(extras, row, 0).x;
  s.table = int(owner.x);
  s.placement = owner.y;
  s.directory = owner.z;
  s.overlay = owner.w;

  vec4 low = table_texel(s.table, 512u);
  vec4 spacing = table_texel(s.table, 513u);
  vec4 unit = table_texel(s.table, 514u);
  vec4 anchor = table_texel(s.table, 515u);
  s.anchor = anchor.xyz;
  s.anchor_rest = vec3(low.w, spacing.w, unit.w);
  s.rotation = int(anchor.w) & 3;
  s.model = int(anchor.w) >> 2;
  uvec3 shifts = uvec3(0u, 8u, 16u);
  uvec3 whole = ((uvec3(s.record.x) >> shifts) & 255u) | (((uvec3(s.record.y) >> shifts) & 255u) << 8u);
  uvec3 sixteenths = (uvec3(s.extra) >> uvec3(20u, 24u, 28u)) & 15u;
  vec3 t = low.xyz + spacing.xyz * (vec3(whole) + vec3(sixteenths) / 16.0);
  s.offset = unit.xyz * sign(t) * exp_minus_one(abs(t));

  s.right = placement_texel(s.placement);
  s.up = placement_texel(s.placement + 1u);
  s.forward = placement_texel(s.placement + 2u);
  s.from_eye = seen_from(s, vec3(s.right.w, s.up.w, s.forward.w), placement_texel(s.placement + 3u).xyz);
  s.position = vec3(dot(s.right.xyz, s.from_eye), dot(s.up.xyz, s.from_eye), dot(s.forward.xyz, s.from_eye));
#if PROJECTION == EQUIRECTANGULAR
  s.depth = length(s.position);
#else
  s.depth = s.position.z;
#endif
  return s;
}

vec3 eighths(uint bits)
{
  return vec3((uvec3(bits) >> uvec3(0u, 3u, 6u)) & 7u) / 8.0;
}

vec3 table_scale(int table, uvec3 index)
{
  return vec3(table_texel(table, index.x).x, table_texel(table, index.y).y, table_texel(table, index.z).z);
}

vec3 splat_scale(Splat s)
{
  uvec3 index = (uvec3(s.record.z) >> uvec3(0u, 8u, 16u)) & 255u;
  vec3 scale = table_scale(s.table, index);
  if (s.rotation == REFINED) {
    scale += (table_scale(s.table, min(index + 1u, uvec3(255u))) - scale) * eighths(s.extra);
  }
  return scale;
}

vec2 splat_pixel(Splat s)
{
#if PROJECTION == PERSPECTIVE
  vec2 p = s.position.xy / s.depth;
#elif PROJECTION == ORTHOGRAPHIC
  vec2 p = s.position.xy;
#else
  vec2 p = vec2(atan(s.position.x, s.position.z), atan(s.position.y, length(s.position.xz)));
#endif
  return lens.zw + lens.xy * p;
}

/* Where the Jacobian is taken (core/view.py). */
vec2 clamped_tangent(Splat s)
{
  return clamp(s.position.xy / s.depth, tangent_limits.xy, tangent_limits.zw);
}
