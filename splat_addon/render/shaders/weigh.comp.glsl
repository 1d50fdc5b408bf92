/* The pixels that each splat of a batch contributes: its area, times the light that reaches it.
 *
 * `nearer` holds all batches in front and `own` this batch. Within a batch the order is unknown,
 * so its splats share the batch's coverage in proportion to their optical depth. */

/* Of the light that passes the nearer large splats, what a large one counts. */
#define LARGE_WORTH 0.25

/* Past all nearer splats, and past only those that are sure to hide it: see cover.comp.glsl. */
vec2 light_at(Footprint f, vec2 pixel)
{
  float depth = f.depth;
  ivec2 texel = measured_texel(pixel, textureSize(own, 0));
  float mapped = dot(depth_mapping, vec3(1.0, depth, 1.0 / max(depth, 1e-20)));
  if (is_occluded != 0 && mapped > texelFetch(occluder, texel, 0).x) {
    return vec2(0.0);
  }
  float coverage = clamp(texelFetch(own, texel, 0).a, 1e-3, 0.999);
  vec2 hidden = vec2(texelFetch(nearer, texel, 0).x);
#if CARRIED
  bool is_beyond = is_another_surface(texelFetch(skin_depth, texel, 0).x, depth, parallax);
  hidden.y = is_beyond ? 0.0 : texelFetch(skin, texel, 0).x;
  if (is_large(f)) {
    hidden.y = min(hidden.y, mix(1.0, texelFetch(large, texel, 0).x, LARGE_WORTH));
  }
#endif
  return (1.0 - hidden) * coverage / -log(1.0 - coverage);
}

uint contributed(Footprint f)
{
  float inside = share_inside(f, region);
  vec2 light = vec2(0.0);
  for (int i = 0; i < SAMPLES; i++) {
    light += light_at(f, sample_of(f, i));
  }
  vec2 pixels = area_of(f) * inside * light / float(SAMPLES);
#if CARRIED
  /* One that lies mostly outside may come in. */
  return inside > 0.2 ? pack_weights(pixels) : pack_weights(vec2(pixels.x, 1e9));
#else
  return floatBitsToUint(pixels.x);
#endif
}

void main()
{
  uint index = INVOCATION;
  if (index >= uint(count)) {
    return;
  }
  Footprint f = unpack_footprint(texelFetch(footprints, at(2u * index, FOOTPRINT_BITS), 0),
                                 texelFetch(footprints, at(2u * index + 1u, FOOTPRINT_BITS), 0));
  if (f.cutoff > 0.0) {
    uint number = texelFetch(order, at(uint(first) + index, SORT_BITS), 0).x & SPLAT_MASK;
    imageStore(weights, at(element_of_number(number), SORT_BITS), uvec4(contributed(f)));
  }
}
