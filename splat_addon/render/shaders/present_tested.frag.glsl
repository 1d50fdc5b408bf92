/* Lays the layer over a depth buffer that cannot be read, by passes with opposite depth tests.
 *
 * The layer may be coarser than the buffer. At a mesh's edge its texels are of two kinds, and the test
 * tells which a pixel is: one stage draws those beside the mesh, and the next those on it. A line of the
 * grid in front of both would pass for the mesh, so the last stage draws those that are nearer to beside.
 * Elsewhere, the test against the splats' mean depth lets wires and thin meshes through. */

/* In pixels' widths of depth: the step that makes an edge, and how far splats are pulled towards the eye. */
#define EDGE_STEP 24.0
#define BIAS 3.0

#define ON_MESH 1
#define ON_GRID 2

float pixel_width(float depth)
{
  return (depth_mapping.z != 0.0 ? depth : 1.0) / focal;
}

float buffered(float depth)
{
  return dot(depth_mapping, vec3(1.0, min(depth, 1e20), 1.0 / max(depth, 1e-20)));
}

void main()
{
  ivec2 size = textureSize(layer, 0);
  vec2 point = place * vec2(size) - 0.5;
  vec2 within = point - floor(point);
  ivec2 texels[4];
  float shares[4];
  float depths[4];
  float nearest = 3e38;
  for (int i = 0; i < 4; i++) {
    ivec2 side = ivec2(i & 1, i >> 1);
    vec2 share = mix(1.0 - within, within, vec2(side));
    texels[i] = clamp(ivec2(floor(point)) + side, ivec2(0), size - 1);
    shares[i] = share.x * share.y > 0.01 ? share.x * share.y : 0.0;
    depths[i] = texelFetch(meshes, texels[i], 0).x;
    nearest = shares[i] > 0.0 ? min(nearest, depths[i]) : nearest;
  }
  float edge = min(nearest, 1e30) + EDGE_STEP * pixel_width(min(nearest, 1e30));
  bool has_edge = false;
  for (int i = 0; i < 4; i++) {
    has_edge = has_edge || (shares[i] > 0.0 && nearest < 1e30 && depths[i] > edge);
  }

  vec4 colour = vec4(0.0);
  vec2 summed = vec2(0.0);
  float total = 0.0;
  float behind = 3e38;
  for (int i = 0; i < 4; i++) {
    bool is_on_mesh = has_edge && depths[i] <= edge;
    colour += is_on_mesh == (stage == ON_MESH) ? shares[i] * texelFetch(layer, texels[i], 0) : vec4(0.0);
    total += is_on_mesh == (stage == ON_MESH) ? shares[i] : 0.0;
    if (!is_on_mesh && shares[i] > 0.0) {
      summed += shares[i] * texelFetch(sums, texels[i], 0).xy;
      behind = min(behind, depths[i]);
    }
  }
  if (colour.a <= 0.0) {
    discard;
  }
  float mean = depth_mapping.z != 0.0 ? summed.y / max(summed.x, 1e-30) : summed.x / max(summed.y, 1e-30);
  mean = min(summed.y > 0.0 ? min(mean, behind) : behind, 1e20);
  float tested = buffered(mean - BIAS * pixel_width(mean));
  float grid = dot(floor_front, vec3(place, 1.0));
  bool has_wires = all(greaterThan(place, wires.xy)) && all(lessThan(place, wires.zw));
  bool covers_grid = grid > 0.0 && !has_wires;
  float least = 0.0;
  if (has_edge) {
    least = buffered(mix(nearest, edge, 0.5));
    tested = mix(buffered(nearest), tested, 0.5);
  }
  tested = max(covers_grid ? min(tested, grid) : tested, least);
  if (stage == ON_GRID) {
    if (!(covers_grid && grid < least && total >= 0.5)) {
      discard;
    }
    tested = min(dot(floor_back, vec3(place, 1.0)), least);
  }
  gl_FragDepth = clamp(tested, 0.0, 0.9999999);
  result = presented(colour / total);
}
