void main()
{
  float squared = dot(offset, offset);
  float opacity = colour.a;
#if DENSE
  if (opacity > 1.0) {
    float core = opacity - 1.0;
    float beyond = max(0.0, sqrt(squared) - 3.0 * core) / (1.0 - core);
    squared = beyond * beyond;
    opacity = 1.0;
  }
#endif
  float gaussian = exp(-0.5 * squared);
  float alpha = min(0.99, opacity * (gaussian - GAUSSIAN_FLOOR));
  bool drawn = alpha >= FAINTEST;
#if SPARK
  if (opacity < 0.0) {
    float layers = exp((opacity * opacity - 1.0) / 2.71828183);
    alpha = opacity >= -1.0 ? -opacity * gaussian : 1.0 - pow(max(1.0 - gaussian, 1e-9), layers);
    drawn = alpha >= 0.5 * FAINTEST && squared <= limits.x * limits.x;
  }
#endif
  vec3 paint = colour.rgb;
#if SLOPED
  float deeper = dot(relief.xy, offset);
  float depth = limits.y + deeper / max(1.0 - deeper * relief.z, 0.25);
  paint = paint_depth != 0 ? vec3(depth, relief.w, 0.0) : paint;
#endif
#if OCCLUDED
  float surface = texelFetch(occluder, ivec2(gl_FragCoord.xy), 0).x;
  drawn = drawn && dot(depth_mapping, vec3(1.0, depth, 1.0 / max(depth, 1e-20))) <= surface;
#endif
  if (!drawn) {
    discard;
  }
  result = vec4(paint * alpha, alpha);
#if SUMMING
  /* In perspective it is the reciprocal that is averaged, as a depth buffer's values would be. */
  sums = vec4(alpha * (relief.z > 0.0 ? 1.0 / max(depth, 1e-20) : depth), alpha, 0.0, alpha);
#endif
}
