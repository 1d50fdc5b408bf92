/* corner = (x, y, which splat of the instance). A panorama draws each splat twice, for the seam:
 * turn = (the pixel of longitude 0, the pixels in a full turn). */

void main()
{
  uint copy = uint(gl_InstanceID) * SPLATS_PER_INSTANCE + uint(corner.z);
  uint index = copy / uint(copies);
  uint texel = uint(2 + SLOPED) * min(index, uint(count) - 1u);
  Footprint f = unpack_footprint(texelFetch(footprints, at(texel, FOOTPRINT_BITS), 0),
                                 texelFetch(footprints, at(texel + 1u, FOOTPRINT_BITS), 0));
  if (copy != index * uint(copies)) {
    f.centre.x += f.centre.x < turn.x ? turn.y : -turn.y;
  }

  offset = corner.xy * (index < uint(count) ? f.cutoff : 0.0);
  colour = f.colour;
  limits = vec2(f.cutoff, f.depth);
#if SLOPED
  relief = uintBitsToFloat(texelFetch(footprints, at(texel + 2u, FOOTPRINT_BITS), 0));
#endif
  vec2 pixel = f.centre + offset.x * f.major + offset.y * minor_axis(f);
  gl_Position = vec4((pixel - region.xy) / region.zw * 2.0 - 1.0, 0.0, 1.0);
}
