/* Gathers the splats' weights by span: a byte for each lane (lod/leaves/contributions.py), and after
 * those of all spans, each one's sum. */

/* What it contributes, and what it is graded by: 0 if that is not known. */
vec2 weights_of(uint element)
{
  uint word = texelFetch(weights, at(element, SORT_BITS), 0).x;
#if CARRIED
  vec2 pixels = unpack_weights(word);
  return vec2(pixels.x, pixels.y > 1e8 ? 0.0 : worth_of(pixels));
#else
  return vec2(uintBitsToFloat(word));
#endif
}

void main()
{
  uint index = INVOCATION;
  if (index >= uint(count)) {
    return;
  }
  uvec4 span = list_texel(2u * index);
  uint splats = uint(bitCount(span.z)) + uint(bitCount(span.w));
  vec2 total = vec2(0.0);
  for (uint i = 0u; i < splats; i++) {
    total += weights_of(span.y + i);
  }
  float mean = total.y / float(max(splats, 1u));
  uint element = span.y;
  for (uint word = 0u; word < 16u; word++) {
    uint grades = 0u;
    for (uint i = 0u; i < 4u; i++) {
      if (has_lane(span, 4u * word + i)) {
        float own = weights_of(element).y;
        float pixels = max(mix(own, mean, float(NEIGHBOURS_PERCENT) / 100.0), 1e-9);
        float grade = round(log2(pixels) * float(GRADES_PER_OCTAVE)) + float(ONE_PIXEL_GRADE);
        bool is_known = CARRIED == 0 || own > 0.0;
        grades |= (is_known ? uint(clamp(grade, 1.0, float(UNKNOWN - 1))) : 0u) << (8u * i);
        element++;
      }
    }
    imageStore(totals, at(16u * index + word, LIST_BITS), uvec4(grades));
  }
  imageStore(totals, at(16u * uint(count) + index, LIST_BITS), uvec4(floatBitsToUint(total.x)));
}
