/* corner = (which vertex, which triangle of the instance). The matrix is given by its rows. */

void main()
{
  uint triangle = min(uint(gl_InstanceID) * SPLATS_PER_INSTANCE + uint(corner.y), uint(count) - 1u);
  vec4 point = vec4(texelFetch(vertices, at(3u * triangle + uint(corner.x), LIST_BITS), 0).xyz, 1.0);
  depth = dot(to_depth, point);
  gl_Position = vec4(dot(to_x, point), dot(to_y, point), dot(to_z, point), dot(to_w, point));
}
