/* Adds a batch's coverage behind that of the nearer batches.
 *
 * A moving eye soon sees past a near surface to one far behind it. So for grades that are carried, `skin`
 * is the coverage of the present surface alone: it starts again once the batches are so far behind
 * `skin_depth`, where it became half opaque, that parallax could open a gap between the two.
 *
 * Small splats that hide something together may each be too faint to keep, and a slight move sees between
 * them. So `large` is the coverage of the large splats alone, which close the picture behind them. */

#if CARRIED
/* Of the batch's middle. Footprints that are not drawn have none. */
float batch_depth()
{
  for (uint i = 0u; i < 8u; i++) {
    uint index = uint(count) * ((i + 4u) % 8u) / 8u;
    float depth = uintBitsToFloat(texelFetch(footprints, at(2u * index + 1u, FOOTPRINT_BITS), 0).y);
    if (depth > 0.0) {
      return depth;
    }
  }
  return 0.0;
}
#endif

void main()
{
  ivec2 size = textureSize(own, 0);
  int index = int(INVOCATION);
  if (index >= size.x * size.y) {
    return;
  }
  ivec2 texel = ivec2(index % size.x, index / size.x);
  vec4 drawn = min(texelFetch(own, texel, 0), 1.0);
  float added = drawn.a;
  if (added <= 0.0) {
    return;
  }
  float before = imageLoad(nearer, texel).x;
  imageStore(nearer, texel, vec4(before + (1.0 - before) * added));
#if CARRIED
  imageStore(large, texel, vec4(mix(imageLoad(large, texel).x, 1.0, drawn.r)));
  float depth = batch_depth();
  float start = imageLoad(skin_depth, texel).x;
  before = imageLoad(skin, texel).x;
  if (is_another_surface(start, depth, parallax)) {
    before = 0.0;
    start = 0.0;
  }
  float after = before + (1.0 - before) * added;
  imageStore(skin, texel, vec4(after));
  imageStore(skin_depth, texel, vec4(start <= 0.0 && after > 0.5 ? depth : start));
#endif
}
