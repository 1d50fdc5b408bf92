/* Lays display values over a linear framebuffer.
 *
 * Splats must meet what lies behind them in display space, but the framebuffer blends in linear
 * light. The alpha written here makes both agree exactly over black and over a light grey. */

#define GREY 0.6

/* Blender puts its overlay on screen with this power, not with the sRGB curve. */
vec3 to_linear(vec3 display)
{
  return pow(display, vec3(2.2));
}

vec3 to_srgb(vec3 light)
{
  return mix(light * 12.92, 1.055 * pow(light, vec3(1.0 / 2.4)) - 0.055, step(vec3(0.0031308), light));
}

vec4 presented(vec4 layer_texel)
{
  vec4 splats = clamp(layer_texel, 0.0, 1.0);
  if (is_linear != 0) {
    splats.rgb = min(to_srgb(splats.rgb / max(splats.a, 1e-6)) * splats.a, 1.0);
  }
  vec3 over_black = to_linear(splats.rgb);
  vec3 over_grey = to_linear(min(splats.rgb + (1.0 - splats.a) * GREY, 1.0));
  float through = dot(over_grey - over_black, vec3(0.2126, 0.7152, 0.0722)) / to_linear(vec3(GREY)).x;
  return vec4(over_black, 1.0 - min(through, 1.0));
}
