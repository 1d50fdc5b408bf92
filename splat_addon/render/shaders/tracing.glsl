/* Shadow rays through core/bvh.py's trees. A caster is four texels: the rows of its matrix from the camera's
 * space, then (its tree's first texel in two parts, leaves, triangles in a leaf: negated for glass). */

#define CLEAR vec3(-1.0)
/* The share of its light that a lens does not scatter widely. */
#define FOCUSED 0.6

vec4 tree_texel(uint index)
{
  return texelFetch(trees, at(index, TRACING_BITS), 0);
}

bool meets_box(uint texel, vec3 origin, vec3 inverse, float reach)
{
  vec3 to_low = (tree_texel(texel).xyz - origin) * inverse;
  vec3 to_high = (tree_texel(texel + 1u).xyz - origin) * inverse;
  vec3 entries = min(to_low, to_high);
  vec3 exits = max(to_low, to_high);
  return max(max(entries.x, entries.y), max(entries.z, 0.0)) <= min(min(exits.x, exits.y), min(exits.z, reach)) * 1.00001;
}

/* The triangle's normal and the distance to it, which is 0 if it is missed. A scan's surface is only near its
 * splats, so what is within a few cells does not count. */
vec4 meeting(uint texel, vec3 origin, vec3 direction, float reach, bool is_surface)
{
  vec3 corner = tree_texel(texel).xyz;
  vec3 first = tree_texel(texel + 1u).xyz - corner;
  vec3 second = tree_texel(texel + 2u).xyz - corner;
  vec3 offset = origin - corner;
  vec3 normal = cross(first, second);
  vec3 swept = cross(offset, direction);
  float facing = -dot(direction, normal);
  vec3 found = vec3(dot(second, swept), -dot(first, swept), dot(offset, normal)) * sign(facing);
  bool is_met = min(found.x, found.y) >= 0.0 && found.x + found.y <= abs(facing) && found.z > 0.0 &&
                found.z < reach * abs(facing);
  if (is_met && is_surface) {
    float cell = max(length(first), length(second));
    is_met = (found.z > 0.7 * cell * length(normal) && length(offset) > 2.0 * cell) || length(offset) > 8.0 * cell;
  }
  return vec4(normal, is_met ? found.z / abs(facing) : 0.0);
}

/* How much denser light is behind solid glass, taken as a ball lens. `bend` is the sum of the normals where
 * it enters and leaves, which cancel in a pane. */
float focusing(vec3 bend, float near, float far)
{
  float off_centre = min(dot(bend, bend) / 4.0, 0.99);
  float radii = (near + far) * sqrt(1.0 - off_centre) / max(far - near, 1e-20) - 1.0;
  float peak = 7.0 / (1.0 + 2.0 * radii * radii);
  return off_centre < 1e-4 ? 1.0 : FOCUSED * peak * exp(-peak * off_centre);
}

/* The tint, and what glass makes of the light that it passes. */
vec4 caster_tint(int caster, vec3 start, vec3 heading, float reach, bool is_surface)
{
  vec4 x = table_texel(caster);
  vec4 y = table_texel(caster + 1);
  vec4 z = table_texel(caster + 2);
  vec4 last = table_texel(caster + 3);
  uvec4 tree = uvec4(abs(last));
  vec3 origin = vec3(dot(x.xyz, start), dot(y.xyz, start), dot(z.xyz, start)) + vec3(x.w, y.w, z.w);
  vec3 direction = vec3(dot(x.xyz, heading), dot(y.xyz, heading), dot(z.xyz, heading));
  vec3 inverse = (2.0 * step(0.0, direction) - 1.0) / max(abs(direction), 1e-20);
  uint first = (tree.x << uint(TRACING_BITS)) + tree.y;
  vec3 tint = CLEAR;
  vec4 entry = vec4(0.0);
  vec4 leaving = vec4(0.0);
  int crossings = 0;
  uint node = 1u;
  do {
    bool is_met = meets_box(first + 2u * node, origin, inverse, reach);
    if (is_met && node < tree.z) {
      node *= 2u;
      continue;
    }
    for (uint i = 0u; is_met && i < tree.w; i++) {
      uint texel = first + 4u * tree.z + 3u * ((node - tree.z) * tree.w + i);
      vec4 met = meeting(texel, origin, direction, reach, is_surface);
      /* A tree holds some triangles twice. */
      if (met.w > 0.0 && met.w != entry.w && met.w != leaving.w) {
        tint = max(tint, vec3(tree_texel(texel).w, tree_texel(texel + 1u).w, tree_texel(texel + 2u).w));
        leaving = entry;
        entry = met;
        crossings++;
      }
    }
    /* On to the next sibling of this node, or of the nearest ancestor that has one. */
    node += 1u;
    node >>= uint(bitCount((node & (~node + 1u)) - 1u));
  } while (node > 1u && tint.x < 0.0);
  if (crossings != 2 || last.w > 0.0) {
    return vec4(tint, 1.0);
  }
  vec3 bend = normalize(entry.xyz) + normalize(leaving.xyz);
  return vec4(tint, focusing(bend, min(entry.w, leaving.w), max(entry.w, leaving.w)));
}

/* Of the most opaque thing in the way, among the casters from `first` up to `last`. */
vec4 tint_in_the_way(int first, int last, vec3 start, vec3 heading, float reach, bool is_surface)
{
  vec4 tint = vec4(CLEAR, 1.0);
  for (int caster = first; caster < last && tint.x < 0.0; caster += 4) {
    vec4 own = caster_tint(caster, start, heading, reach, is_surface);
    tint = vec4(max(tint.xyz, own.xyz), tint.w * own.w);
  }
  return tint;
}
