/* Averages the traced light over the pattern of samples, and multiplies the picture by what follows.
 * A placement is (its first texel in the draw list, its relighting, whether it catches shadows). */

/* A mesh may send back more light than it takes, but only this much more is believed. */
#define BRIGHTEST 2.0
#define OWN_SHADOW 0.6

void main()
{
  ivec2 texel = ivec2(gl_FragCoord.xy);
  vec2 own = surface_at(texel);
  result = texelFetch(layer, texel, 0);
  if (own.x == 0.0) {
    return;
  }
  vec4 taken = vec4(0.0);
  vec4 given = vec4(0.0);
  vec4 arriving = vec4(0.0);
  float weights = 0.0;
  for (int i = 0; i < 25; i++) {
    ivec2 offset = ivec2(i % 5, i / 5) - 2;
    vec2 halves = 1.0 - 0.5 * step(2.0, abs(vec2(offset)));
    /* At an edge, the same place in the pattern is taken from further in. */
    ivec2 other = texel + offset;
    other += 4 * (ivec2(step(vec2(other), vec2(-0.5))) - ivec2(step(region.zw, vec2(other) + 0.5)));
    other = clamp(other, ivec2(0), ivec2(region.zw) - 1);
    float weight = halves.x * halves.y * likeness(own.x, surface_at(other).x, length(vec2(other - texel)));
    taken += weight * texelFetch(shadow, other, 0);
    given += weight * texelFetch(lamplight, other, 0);
    arriving += weight * texelFetch(whole, other, 0);
    weights += weight;
  }

  vec4 placement = table_texel(0);
  for (int i = 1; i < count; i++) {
    vec4 other = table_texel(i);
    placement = abs(other.x - own.y) < abs(placement.x - own.y) ? other : placement;
  }
  /* The side of a mesh that faces a shadow is itself lit by that shadow. */
  vec3 sent_back = vec3(taken.a, given.a, arriving.a);
  vec3 all_light = max(max(arriving.rgb - OWN_SHADOW * sent_back, 0.3 * arriving.rgb), 1e-9);
  vec3 left = clamp(1.0 - placement.z * taken.rgb / all_light, 0.0, BRIGHTEST);
  vec3 factor = mix(left, given.rgb / (weights * 3.14159265), placement.y);
  if (is_linear != 0) {
    result.rgb *= factor;
  }
  else if (result.a > 0.0 && length(factor - 1.0) > 1e-4) {
    vec3 shown = result.rgb / result.a;
    vec3 light = factor * mix(shown / 12.92, pow((shown + 0.055) / 1.055, vec3(2.4)), step(vec3(0.04045), shown));
    result.rgb = result.a * mix(light * 12.92, 1.055 * pow(light, vec3(1.0 / 2.4)) - 0.055, step(vec3(0.0031308), light));
  }
}
