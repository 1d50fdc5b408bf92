"""Shadows on a picture of splats, and lamps' light on it. Rays start where it becomes half opaque."""

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from ..core.arrays import Array
from ..core.errors import SplatError
from ..core.lighting import SAMPLE_TEXELS, SKY_RAYS, SLOTS, Caster, Lighting
from ..core.placement import Placement
from ..core.view import View, Window
from ..streaming.sizes import TRACING_BITS, rows_for
from . import programs, quantiles, variants
from .programs import compiled
from .renderer import DrawPass, Renderer
from .textures import Texture

# At its most, while the depths are found. That leaves room for tracing, and for a lit copy of the picture.
BYTES_PER_PIXEL = quantiles.BYTES_PER_PIXEL + 8
# Of the whole budget, for the casters.
CASTER_SHARE = 1 / 8
_SHARES = (0.002, 0.5, 2.0)
# A draw that takes seconds has the system reset the driver.
_RAYS_AT_ONCE = 16
_ROUGH_SKY_RAYS = 16
# Normals are taken across this share of the picture's height.
_STENCIL = 1 / 240


def is_needed(lighting: Lighting | None, placements: Iterable[Placement]) -> bool:
    return lighting is not None and any(
        p.look.relight or (p.look.catches_shadows and lighting.meshes) for p in placements
    )


def table_bytes(lighting: Lighting, placements: int) -> int:
    """What it takes beside its pixels."""
    rays = sum(lamp.rays for lamp in lighting.lamps) + SKY_RAYS
    tables = placements + 4 * (len(lighting.meshes) + len(lighting.surfaces)) + rays * SLOTS * SAMPLE_TEXELS
    trees = sum(tree.texel_count for tree in lighting.trees)
    return 16 * (rows_for(tables, TRACING_BITS) + rows_for(trees, TRACING_BITS)) << TRACING_BITS


def room_beside(tables: int, most_bytes: float) -> float:
    if tables > 0.9 * most_bytes:
        raise SplatError("the VRAM budget is too small for shadows and relighting")
    return most_bytes - tables


class Shading:
    """It keeps the surface and the casters, so that other light needs neither a sort nor a splat drawn."""

    def __init__(self, renderer: Renderer) -> None:
        self._renderer = renderer
        self._depths: list[Texture] = []
        self._placements: Sequence[Placement] = ()
        self._trees: tuple[object, Texture] | None = None

    def find_surface(self, near_to_far: Iterable[DrawPass], size: tuple[int, int]) -> None:
        memory = self._renderer.memory
        self.forget_surface()
        for _ in range(2):
            self._depths.append(memory.texture("target", size, "RG32F"))
        with (
            memory.texture("target", size, "R32F") as whole,
            memory.texture("target", size, "RG32F") as unused,
        ):
            whole.handle.clear(format="FLOAT", value=(1.0,))
            self._placements = quantiles.find(
                self._renderer, near_to_far, whole, _SHARES, [*self._depths, unused]
            )

    def use_surface(self, depths: Texture, placements: Sequence[Placement]) -> None:
        """One that is known already. It is freed with the rest."""
        self._depths, self._placements = [depths, depths], placements

    def light(
        self,
        layer: Texture,
        lit: Texture,
        lighting: Lighting,
        view: View,
        window: Window,
        is_rough: bool = False,
    ) -> None:
        memory, size = self._renderer.memory, (layer.width, layer.height)
        if self._trees is None or self._trees[0] != lighting.trees:
            self._free_trees()
            texels = np.vstack([np.zeros((0, 4), np.float32), *(tree.texels for tree in lighting.trees)])
            self._trees = lighting.trees, memory.array_of("target", texels, TRACING_BITS)
        looks = [(each.look.relight, each.look.catches_shadows, 0) for each in self._placements]
        parts = [
            np.column_stack([quantiles.first_texels(self._placements), np.reshape(looks, (-1, 3))]),
            *(_caster_texels(own, lighting, view) for own in (lighting.meshes, lighting.surfaces)),
            _sample_texels(lighting, view, _ROUGH_SKY_RAYS if is_rough else SKY_RAYS),
        ]
        rays = len(parts[3]) // (SLOTS * SAMPLE_TEXELS)
        with (
            memory.array_of("target", np.vstack(parts), TRACING_BITS) as tables,
            memory.texture("target", size, "RGBA16F") as shadow,
            memory.texture("target", size, "RGBA16F") as lamplight,
            memory.texture("target", size, "RGBA16F") as whole,
        ):
            for texture in (shadow, lamplight, whole):
                texture.clear()
            shared: dict[str, Any] = {
                "lens": (*view.focal, *view.centre),
                "region": (window.x, window.y, *size),
                "tables": tables,
            }
            shared |= {"front": self._depths[0], "middle": self._depths[1]}
            with shadow.framebuffer(lamplight, whole).bind():
                for first in range(0, rays, _RAYS_AT_ONCE):
                    call = compiled(variants.LIGHT, PROJECTION=view.projection).call(
                        trees=self._trees[1],
                        starts=np.cumsum(list(map(len, parts[:3]))).tolist(),
                        stencil=max(2.0, _STENCIL * view.height),
                        first=first,
                        count=min(_RAYS_AT_ONCE, rays - first),
                        **shared,
                    )
                    programs.fill_framebuffer(call, "ADDITIVE_PREMULT")
            with lit.framebuffer().bind():
                is_linear = any(placement.asset.is_linear for placement in self._placements)
                call = compiled(variants.LIT, PROJECTION=view.projection).call(
                    layer=layer,
                    shadow=shadow,
                    lamplight=lamplight,
                    whole=whole,
                    count=len(looks),
                    is_linear=int(is_linear),
                    **shared,
                )
                programs.fill_framebuffer(call, "NONE")

    def forget_surface(self) -> None:
        while self._depths:
            self._depths.pop().free()

    def free(self) -> None:
        self.forget_surface()
        self._free_trees()

    def __enter__(self) -> "Shading":
        return self

    def __exit__(self, *_: object) -> None:
        self.free()

    def _free_trees(self) -> None:
        if self._trees:
            self._trees[1].free()
        self._trees = None


def _caster_texels(casters: Sequence[Caster], lighting: Lighting, view: View) -> Array:
    counts = np.array([tree.texel_count for tree in lighting.trees], int)
    firsts, rows = dict(zip(lighting.trees, counts.cumsum() - counts, strict=True)), [np.zeros((0, 4))]
    for caster in casters:
        tree = caster.bvh
        rows.append(np.linalg.solve(caster.matrix, view.camera_to_world)[:3])
        leaf_size = -tree.leaf_size if caster.refracts else tree.leaf_size
        rows.append(np.array([(*divmod(firsts[tree], 1 << TRACING_BITS), tree.leaves, leaf_size)]))
    return np.vstack(rows)


def _sample_texels(lighting: Lighting, view: View, sky_rays: int) -> Array:
    parts = [np.zeros((0, SAMPLE_TEXELS, 4)), *(lamp.samples for lamp in lighting.lamps)]
    if lighting.sky and lighting.meshes:
        parts.append(lighting.sky.samples[: sky_rays * SLOTS].copy())
        parts[-1][:, 1::2, :3] *= SKY_RAYS / sky_rays
    samples, to_camera = np.vstack(parts), view.world_to_camera[:3]
    samples[:, 0, :3], samples[:, 2, :3] = samples[:, 0] @ to_camera.T, samples[:, 2, :3] @ to_camera[:, :3].T
    return samples.reshape(-1, 4)
