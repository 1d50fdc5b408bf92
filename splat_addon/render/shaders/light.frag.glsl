/* Traces some of each pixel's rays. `whole` gains the light that would arrive without meshes, `result` what
 * they take away, and `lamplight` what lamps give. Their alphas gain the colour that meshes send back.
 *
 * A sample is (place, 1) or (direction, 0); (power, a softening squared distance); (axis, emitter); and for
 * a lamp (the cosines of its cone, whether it casts shadows), for the sky what a white mesh would send back.
 * starts = (the meshes, the surfaces, the samples) in `tables`. */

#define SKY 0
#define AREA 3

/* Of a plane through two rings of neighbours, turned to the camera. */
vec3 normal_at(ivec2 texel, float depth, vec3 point)
{
  vec3 along_x = vec3(0.0);
  vec3 along_y = vec3(0.0);
  vec3 squares = vec3(1e-9, 0.0, 1e-9);
  for (int i = 0; i < 12; i++) {
    float angle = 0.5235988 * float(i);
    ivec2 other = texel + ivec2(round(vec2(cos(angle), sin(angle)) * stencil * float(1 + (i & 1))));
    other = clamp(other, ivec2(0), ivec2(region.zw) - 1);
    vec2 offset = vec2(other - texel);
    float own = surface_at(other).x;
    float weight = likeness(depth, own, length(offset));
    vec3 change = weight * (point_at(other, own) - point);
    along_x += offset.x * change;
    along_y += offset.y * change;
    squares += weight * vec3(offset.x * offset.x, offset.x * offset.y, offset.y * offset.y);
  }
  vec3 to_eye = PROJECTION == ORTHOGRAPHIC ? vec3(0.0, 0.0, 1.0) : -normalize(point);
  float pixel = (PROJECTION == ORTHOGRAPHIC ? 1.0 : depth) / abs(lens.y) * (squares.x + squares.z);
  vec3 normal = cross(along_x / pixel, along_y / pixel);
  return normalize(normal * sign(dot(normal, to_eye)) + 1e-4 * to_eye);
}

void main()
{
  ivec2 texel = ivec2(gl_FragCoord.xy);
  float depth = surface_at(texel).x;
  result = vec4(0.0);
  lamplight = vec4(0.0);
  whole = vec4(0.0);
  if (depth == 0.0) {
    return;
  }
  vec3 point = point_at(texel, depth);
  vec3 normal = normal_at(texel, depth, point);
  ivec2 pattern = (texel + ivec2(region.xy)) & 3;
  for (int ray = first; ray < first + count; ray++) {
    int index = starts.z + 4 * (16 * ray + 4 * pattern.y + pattern.x);
    vec4 place = table_texel(index);
    vec4 power = table_texel(index + 1);
    vec4 axis = table_texel(index + 2);
    vec3 more = table_texel(index + 3).xyz;
    vec3 to_light = place.xyz - place.w * point;
    float range = max(length(to_light), 1e-20);
    vec3 heading = to_light / range;
    float share = dot(normal, heading) / (place.w > 0.0 ? range * range + power.w : 1.0);
    float reach = place.w > 0.0 ? range * 0.999 : 1e30;
    bool is_lamp = int(axis.w) != SKY;
    if (is_lamp) {
      float cosine = -dot(axis.xyz, heading);
      share = max(share, 0.0) * (int(axis.w) == AREA ? cosine : smoothstep(more.x, more.y, cosine));
    }
    if (share <= 0.0) {
      continue;
    }
    vec4 tint = vec4(CLEAR, 1.0);
    if (!is_lamp || more.z > 0.0) {
      if (is_lamp && tint_in_the_way(starts.y, starts.z, point, heading, reach, true).x >= 0.0) {
        continue;
      }
      tint = tint_in_the_way(starts.x, starts.y, point, heading, reach, false);
    }
    /* Glass focuses a bright light. Where it turns even light away, it shows other light instead. */
    vec3 even = is_lamp ? vec3(0.0) : min(more, power.rgb);
    vec3 sent_back = is_lamp ? vec3(0.0) : min(more * max(tint.rgb, 0.0), 1.5 * power.rgb);
    vec3 left = max(-tint.rgb, 0.0) * mix(even, power.rgb, tint.w) + sent_back;
    result += share * vec4(power.rgb - left, sent_back.r);
    lamplight += share * vec4(is_lamp ? left : vec3(0.0), sent_back.g);
    whole += share * vec4(power.rgb, sent_back.b);
  }
  result = clamp(result, -1000.0, 1000.0);
  lamplight = min(lamplight, 1000.0);
  whole = min(whole, 1000.0);
}
