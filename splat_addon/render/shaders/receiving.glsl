/* The surface that a picture's splats show, from their depth quantiles, in the camera's space.
 * `tables` holds the placements, then the casters, then the samples of light (render/shading.py). */

#define PERSPECTIVE 0
#define ORTHOGRAPHIC 1

vec4 table_texel(int index)
{
  return texelFetch(tables, at(uint(index), TRACING_BITS), 0);
}

/* The depth, 0 where there is nothing, and the placement's first texel. */
vec2 surface_at(ivec2 texel)
{
  vec2 solid = texelFetch(middle, texel, 0).xy;
  return solid.x != 0.0 ? solid : texelFetch(front, texel, 0).xy;
}

vec3 point_at(ivec2 texel, float depth)
{
  vec2 p = (vec2(texel) + region.xy + 0.5 - lens.zw) / lens.xy;
#if PROJECTION == PERSPECTIVE
  return vec3(p, -1.0) * depth;
#elif PROJECTION == ORTHOGRAPHIC
  return vec3(p, -depth);
#else
  return vec3(cos(p.y) * sin(p.x), sin(p.y), -cos(p.y) * cos(p.x)) * depth;
#endif
}

/* Near 1 for a depth that the same surface could have this many pixels away, and near 0 across an outline. */
float likeness(float depth, float other, float pixels)
{
  float pixel = (PROJECTION == ORTHOGRAPHIC ? 1.0 : depth) / abs(lens.y);
  float slope = min(abs(other - depth) / (pixel * (6.0 + 5.0 * pixels)), 100.0);
  return other == 0.0 ? 0.0 : 1.0 / (1.0 + slope * slope * slope * slope);
}
