/* Raises the weights of some of the splats that lie where pruning would thin the picture.
 *
 * `nearer` is the coverage of all splats, and `kept` that of those which stay. Any splat there can close
 * the gap, however many others hide it. */

/* A measurement has fewer texels than the picture, so the worst of a gap may lie between them. */
#define GAP_WORTH 12.0
/* Times the gap, the share of the splats that back it. If all did, a slightly thin surface would hide none. */
#define BACKING_SHARE 4.0
/* Times `least_pixels`. With more, they would raise the next cutoff, and so need more like them. */
#define MOST_WORTH 3.0
#define GOLDEN_RATIO 0.618034

float gap_at(vec2 pixel)
{
  ivec2 texel = measured_texel(pixel, textureSize(nearer, 0));
  return texelFetch(nearer, texel, 0).x - texelFetch(kept, texel, 0).a;
}

void main()
{
  uint index = INVOCATION;
  if (index >= uint(count)) {
    return;
  }
  Footprint f = unpack_footprint(texelFetch(footprints, at(2u * index, FOOTPRINT_BITS), 0),
                                 texelFetch(footprints, at(2u * index + 1u, FOOTPRINT_BITS), 0));
  if (f.cutoff <= 0.0) {
    return;
  }
  float gap = 0.0;
  for (int i = 0; i < SAMPLES; i++) {
    gap = max(gap, gap_at(sample_of(f, i)));
  }
  uint number = texelFetch(order, at(uint(first) + index, SORT_BITS), 0).x & SPLAT_MASK;
  /* By its lane, so that the same ones do in every round. */
  if (fract(float(number & 63u) * GOLDEN_RATIO + 0.3) >= BACKING_SHARE * gap) {
    return;
  }
  ivec2 own = at(element_of_number(number), SORT_BITS);
  vec2 pixels = unpack_weights(imageLoad(weights, own).x);
  pixels.y = max(pixels.y, min(GAP_WORTH * gap * area_of(f), MOST_WORTH * least_pixels));
  imageStore(weights, own, uvec4(pack_weights(pixels)));
}
