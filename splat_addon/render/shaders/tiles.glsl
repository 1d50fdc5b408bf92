/* What the three steps of a tiled radix pass share. A workgroup has one invocation for each digit.
 *
 * `counters` holds a row of tiles for each digit, and after those each digit's total. */

#define GROUP (gl_WorkGroupID.y * GROUPS_PER_ROW + gl_WorkGroupID.x)
#define LANE gl_LocalInvocationID.x
#define TILES ((uint(count) + TILE - 1u) / TILE)

WORKGROUP_MEMORY uint sums[DIGITS];

void synchronise()
{
  memoryBarrierShared();
  barrier();
}

/* The sum of the values of all lower lanes. Every lane must call it. */
uint sum_below(uint value)
{
  uint total = value;
  for (uint reach = 1u; reach < DIGITS; reach *= 2u) {
    sums[LANE] = total;
    synchronise();
    total += LANE >= reach ? sums[(LANE - reach) % DIGITS] : 0u;
    synchronise();
  }
  return total - value;
}
