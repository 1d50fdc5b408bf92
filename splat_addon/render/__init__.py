"""Resident data to pixels. It draws with `gpu`, and never imports `bpy`.

    pool (quantised pages) + draw list (which rows, for which placement)
        -> keys -> sort -> project (in batches) -> draw -> layer
                                              `-> weigh -> pixels contributed per span

Every texture is made through `textures.GpuMemory`, which charges it to the one budget.
"""
