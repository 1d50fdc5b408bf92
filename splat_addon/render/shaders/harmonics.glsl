/* View-dependent colour: real spherical harmonics in the order and signs of 3DGS. */

#if BANDS > 0
uvec4 palette_texel(Splat s, uint index)
{
  uint slot = list_word(s.directory + (index >> 6u));
  return texelFetch(records, at(slot * 64u + (index & 63u), pool_bits), 0);
}

vec3 harmonics(Splat s, uint lane, vec3 d, int most_bands)
{
  /* (bands, entries, one entry per row, texels per entry) */
  vec4 palette = table_texel(s.table, 516u);
  int bands = min(int(palette.x), most_bands);
  uint label = palette.z > 0.0 ? lane : s.extra & 0x3FFFFu;
  if (bands == 0 || (palette.z == 0.0 && label >= uint(palette.y))) {
    return vec3(0.0);
  }

  float x = d.x, y = d.y, z = d.z;
  float xx = x * x, yy = y * y, zz = z * z;
  float basis[24];
  basis[0] = -0.48860251 * y;
  basis[1] = 0.48860251 * z;
  basis[2] = -0.48860251 * x;
  basis[3] = 1.09254843 * x * y;
  basis[4] = -1.09254843 * y * z;
  basis[5] = 0.31539157 * (3.0 * zz - 1.0);
  basis[6] = -1.09254843 * x * z;
  basis[7] = 0.54627422 * (xx - yy);
  basis[8] = -0.59004359 * y * (3.0 * xx - yy);
  basis[9] = 2.89061144 * x * y * z;
  basis[10] = -0.45704580 * y * (5.0 * zz - 1.0);
  basis[11] = 0.37317633 * z * (5.0 * zz - 3.0);
  basis[12] = -0.45704580 * x * (5.0 * zz - 1.0);
  basis[13] = 1.44530572 * z * (xx - yy);
  basis[14] = -0.59004359 * x * (xx - 3.0 * yy);
  basis[15] = 2.50334294 * x * y * (xx - yy);
  basis[16] = -1.77013077 * y * z * (3.0 * xx - yy);
  basis[17] = 0.94617470 * x * y * (7.0 * zz - 1.0);
  basis[18] = -0.66904654 * y * z * (7.0 * zz - 3.0);
  basis[19] = 0.10578555 * (zz * (35.0 * zz - 30.0) + 3.0);
  basis[20] = -0.66904654 * x * z * (7.0 * zz - 3.0);
  basis[21] = 0.47308735 * (xx - yy) * (7.0 * zz - 1.0);
  basis[22] = -1.77013077 * x * z * (xx - 3.0 * yy);
  basis[23] = 0.62583574 * (xx * (xx - 3.0 * yy) - yy * (3.0 * xx - yy));

  uint texels = uint(palette.w);
  uint coefficients = uint(bands * (bands + 2));
  uvec4 bytes = uvec4(0u);
  vec3 colour = vec3(0.0);
  for (uint j = 0u; j < uint(BANDS * (BANDS + 2)); j++) {
    if (j >= coefficients) {
      break;
    }
    for (uint channel = 0u; channel < 3u; channel++) {
      uint i = 3u * j + channel;
      if ((i & 15u) == 0u) {
        bytes = palette_texel(s, label * texels + (i >> 4u));
      }
      colour[channel] += basis[j] * table_texel(s.table, 256u + byte_of(bytes[(i >> 2u) & 3u], i & 3u)).w;
    }
  }
  return colour;
}
#endif
