/* Reads a quantised row (formats/chunk.py) and places its centre in the picture.
 * lens = (focal, centre); picture = (width, height, near, far); region = (x, y, width, height). */

#define PERSPECTIVE 0
#define ORTHOGRAPHIC 1
#define EQUIRECTANGULAR 2

struct Splat {
  uvec4 record;
  uint extra;
  int table;
  uint placement;
  uint directory;
  uint overlay;
  int rotation;
  int model;
  vec3 file_position;
  /* Rows of the file-to-camera matrix, with depth in place of z. */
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
  vec4 origin = table_texel(s.table, 514u);
  s.rotation = int(spacing.w);
  s.model = int(origin.w);
  uvec3 shifts = uvec3(0u, 8u, 16u);
  uvec3 whole = ((uvec3(s.record.x) >> shifts) & 255u) | (((uvec3(s.record.y) >> shifts) & 255u) << 8u);
  uvec3 sixteenths = (uvec3(s.extra) >> uvec3(20u, 24u, 28u)) & 15u;
  vec3 t = low.xyz + spacing.xyz * (vec3(whole) + vec3(sixteenths) / 16.0);
  s.file_position = origin.xyz + low.w * sign(t) * (exp(abs(t)) - 1.0);

  s.right = placement_texel(s.placement);
  s.up = placement_texel(s.placement + 1u);
  s.forward = placement_texel(s.placement + 2u);
  vec4 p = vec4(s.file_position, 1.0);
  s.position = vec3(dot(s.right, p), dot(s.up, p), dot(s.forward, p));
#if PROJECTION == EQUIRECTANGULAR
  s.depth = length(s.position);
#else
  s.depth = s.position.z;
#endif
  return s;
}

vec3 splat_scale(Splat s)
{
  return vec3(table_texel(s.table, byte_of(s.record.z, 0u)).x,
              table_texel(s.table, byte_of(s.record.z, 1u)).y,
              table_texel(s.table, byte_of(s.record.z, 2u)).z);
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

/* The Jacobian is taken no further out than 1.3 times the half-angle's tangent. */
vec2 clamped_tangent(Splat s)
{
  return clamp(s.position.xy / s.depth,
               (-0.15 * picture.xy - lens.zw) / lens.xy,
               (1.15 * picture.xy - lens.zw) / lens.xy);
}
