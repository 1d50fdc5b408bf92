"""Resident data to pixels. This is the only package that draws with `gpu`, and it never imports `bpy`.

    pool (quantised pages) + draw list (which rows, for which placement)
        -> keys -> sort -> project (in batches) -> draw -> layer
                                              `-> weigh -> pixels contributed per span

Every texture is made through `memory.GpuMemory`, which charges it to the one budget.
"""
