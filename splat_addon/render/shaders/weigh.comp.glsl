/* The pixels that each splat of a batch contributes: its area, times the light that reaches it.
 *
 * `nearer` holds all batches in front and `own` this batch. Within a batch the order is unknown,
 * so its splats share the batch's coverage in proportion to their optical depth. */

float light_at(vec2 pixel, float depth)
{
  vec2 place = (pixel - region.xy) / region.zw;
  if (wraps != 0) {
    place.x = fract(place.x);
  }
  ivec2 size = textureSize(own, 0);
  ivec2 texel = clamp(ivec2(place * vec2(size)), ivec2(0), size - 1);
  if (is_occluded != 0 && depth > texelFetch(occluder, texel, 0).x) {
    return 0.0;
  }
  float coverage = clamp(texelFetch(own, texel, 0).a, 1e-3, 0.999);
  return (1.0 - texelFetch(nearer, texel, 0).x) * coverage / -log(1.0 - coverage);
}

float contributed(Footprint f)
{
  vec2 minor = minor_axis(f);
  /* The share of the footprint inside the picture, by a logistic fit to the Gaussian. */
  vec2 deviation = sqrt(f.major * f.major + minor * minor);
  vec2 from_low = clamp(1.7 * (f.centre - region.xy) / deviation, -30.0, 30.0);
  vec2 from_high = clamp(1.7 * (f.centre - region.xy - region.zw) / deviation, -30.0, 30.0);
  vec2 inside = 1.0 / (1.0 + exp(-from_low)) - 1.0 / (1.0 + exp(-from_high));

  float depth = dot(depth_mapping, vec3(1.0, f.depth, 1.0 / max(f.depth, 1e-20)));
  float light = light_at(f.centre, depth);
  light += light_at(f.centre + 1.5 * f.major, depth) + light_at(f.centre - 1.5 * f.major, depth);
  light += light_at(f.centre + 1.5 * minor, depth) + light_at(f.centre - 1.5 * minor, depth);
  float area = 6.28318531 * length(f.major) * f.minor * abs(f.colour.a);
  return area * inside.x * inside.y * light / 5.0;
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
    uint element = element_of(list_texel(2u * (number >> 6u)), number & 63u);
    imageStore(weights, at(element, SORT_BITS), uvec4(floatBitsToUint(contributed(f))));
  }
}
