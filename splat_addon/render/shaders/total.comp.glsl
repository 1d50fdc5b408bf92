/* Gathers the splats' weights by span: their sum or, with GRADED, a byte for each lane (lod/leaves/contributions.py). */

float weight_of(uint element)
{
  return uintBitsToFloat(texelFetch(weights, at(element, SORT_BITS), 0).x);
}

void main()
{
  uint index = INVOCATION;
  if (index >= uint(count)) {
    return;
  }
  uvec4 span = list_texel(2u * index);
  uint splats = uint(bitCount(span.z)) + uint(bitCount(span.w));
  float total = 0.0;
  for (uint i = 0u; i < splats; i++) {
    total += weight_of(span.y + i);
  }
#if GRADED
  /* One splat's light is sampled at few points, so its neighbours have a say. */
  float mean = total / float(max(splats, 1u));
  uint element = span.y;
  for (uint word = 0u; word < 16u; word++) {
    uint grades = 0u;
    for (uint i = 0u; i < 4u; i++) {
      if (has_lane(span, 4u * word + i)) {
        float pixels = max(mix(weight_of(element), mean, 0.05), 1e-9);
        float grade = round(log2(pixels) * float(GRADES_PER_OCTAVE)) + float(ONE_PIXEL_GRADE);
        grades |= uint(clamp(grade, 1.0, float(GRADES - 1))) << (8u * i);
        element++;
      }
    }
    imageStore(totals, at(16u * index + word, LIST_BITS), uvec4(grades));
  }
#else
  imageStore(totals, at(index, LIST_BITS), uvec4(floatBitsToUint(total)));
#endif
}
