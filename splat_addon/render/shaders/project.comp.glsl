/* Projects a batch of sorted splats, once each, for the draw that follows. */

void main()
{
  uint index = INVOCATION;
  if (index >= uint(count)) {
    return;
  }
  uint element = texelFetch(order, at(uint(first) + index, SORT_BITS), 0).x;
  uvec4 shape = uvec4(0u);
  uvec4 paint = uvec4(0u);
  vec4 relief = vec4(0.0);
  if ((element >> 24u) != CULLED_BYTE) {
    uint number = element & SPLAT_MASK;
    Splat s = load_splat(number, list_texel(2u * (number >> 6u)).x);
    Projected projected = project(s, number);
    Footprint f = projected.footprint;
    if (f.cutoff > 0.0) {
      f.colour.rgb = paints_large != 0 ? vec3(float(is_large(f))) : f.colour.rgb;
      shape = floatBitsToUint(vec4(f.centre, f.major));
      paint = pack_paint(f);
      /* In perspective, it is the reciprocal of a plane's depth that is linear. */
      relief = vec4(projected.slope, PROJECTION == PERSPECTIVE ? 1.0 / f.depth : 0.0, float(s.placement));
    }
  }
  uint texel = uint(2 + SLOPED) * index;
  imageStore(footprints, at(texel, FOOTPRINT_BITS), shape);
  imageStore(footprints, at(texel + 1u, FOOTPRINT_BITS), paint);
#if SLOPED
  imageStore(footprints, at(texel + 2u, FOOTPRINT_BITS), floatBitsToUint(relief));
#endif
}
