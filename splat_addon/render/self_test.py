"""Draws the known scene before the first picture of each kind, so that a faulty driver gives no picture."""

from dataclasses import dataclass, replace
from enum import Enum, auto

import numpy as np

from ..core.arrays import Array
from ..core.chunk import PAGE_ROWS
from ..core.errors import SplatError
from ..core.view import Mesh, MeshOccluder, Projection
from ..lod.leaves.contributions import total_pixels
from ..streaming import sizes
from . import contributions, depth_tested, device, quantiles, transfers, triangles, variants
from .known_light import lighting_fault
from .known_scene import SIZE, KnownScene
from .occluder import upload_occluder
from .programs import compiled
from .renderer import DrawPass, Renderer
from .sort import TiledSorter

_SCRATCH_BYTES, _WORK_BYTES = 16 << 10, 512 << 10
# Several times what half floats and a rasteriser's snapping of vertices account for.
_LARGEST_ERROR = 0.05
_LARGEST_MEAN_ERROR = 0.003
_LARGEST_MEAN_DEPTH_ERROR = 0.05
DEPTH_ROUNDING = 1e-5
# A measurement estimates, and it has only three batches here.
_MEASURED_RANGE = (0.6, 1.3)
_LEAST_PIXELS = 0.01


class Purpose(Enum):
    VIEWPORT = auto()  # into half floats, from a pool that has grown
    FRAME = auto()
    DEPTH = auto()
    QUANTILES = auto()
    MEASURING = auto()
    ELLIPSES = auto()
    CARRYING = auto()  # a moving view's measurement
    DEPTH_TESTED = auto()  # a moving viewport's picture, among meshes
    LIGHTING = auto()


@dataclass(frozen=True)
class Trial:
    scene: KnownScene
    purpose: Purpose
    suits_software: bool
    is_tiled: bool = False


_passed: set[Trial] = set()
# A device that has failed once is trusted with nothing more in this process.
fault = ""
_tiled_sort_fault: str | None = None


def require(renderer: Renderer, draw_pass: DrawPass, purpose: Purpose, is_occluded: bool) -> None:
    """Chooses the renderer's sort, and raises unless the device is right with all that `draw_pass` needs."""
    global fault
    renderer.has_shared_memory = _suits_tiled_sort(renderer, draw_pass)
    listed = draw_pass.draw_list
    has_colour = purpose in (Purpose.VIEWPORT, Purpose.FRAME, Purpose.DEPTH_TESTED)
    options = (listed.bands * has_colour, listed.has_crops, listed.has_cores, listed.has_spark, is_occluded)
    scene = KnownScene(draw_pass.view.projection, *options)
    trial = Trial(scene, purpose, renderer.suits_software, renderer.has_shared_memory)
    if not fault and listed.splats and trial not in _passed:
        # The trial takes its few textures from the same budget.
        renderer.release_work()
        try:
            run(renderer, trial)
        except SplatError as error:
            fault = str(error)
        else:
            # A copy, without the arrays that the scene has worked out.
            _passed.add(replace(trial, scene=replace(trial.scene)))
    if fault:
        raise SplatError(fault)


def _suits_tiled_sort(renderer: Renderer, draw_pass: DrawPass) -> bool:
    if renderer.work_limit_bytes < _WORK_BYTES or not renderer.has_room(draw_pass.draw_list):
        return False
    if _tiled_sort_fault is None:
        renderer.release_work()
    return not tiled_sort_fault(renderer)


def run(beside: Renderer, trial: Trial) -> None:
    """Raises an error that names the device and the stage."""
    renderer, scene = Renderer(beside.memory), trial.scene
    renderer.suits_software, renderer.scratch_bytes = trial.suits_software, _SCRATCH_BYTES
    renderer.has_shared_memory, renderer.work_limit_bytes = trial.is_tiled, trial.is_tiled * _WORK_BYTES
    draw_pass = DrawPass(scene.draw_list, scene.view, scene.view.whole)
    try:
        _upload(renderer, scene.pages, grows=trial.purpose == Purpose.VIEWPORT)
        if trial.purpose in (Purpose.MEASURING, Purpose.ELLIPSES, Purpose.CARRYING):
            stage = "measuring"
            cause = _measuring_fault(renderer, draw_pass, scene, trial.purpose)
        elif trial.purpose == Purpose.DEPTH_TESTED:
            stage, cause = (
                "testing depths",
                _depth_test_fault(renderer, draw_pass, replace(scene, is_occluded=False)),
            )
        elif trial.purpose == Purpose.LIGHTING:
            stage, cause = (
                "lighting",
                _quantiles_fault(renderer, draw_pass, scene) or lighting_fault(renderer, draw_pass),
            )
        elif trial.purpose == Purpose.QUANTILES:
            stage, cause = "finding depths", _quantiles_fault(renderer, draw_pass, scene)
        else:
            stage, cause = "blending", _picture_fault(renderer, draw_pass, trial)
        if cause:
            raise device.fault(*(_earlier_fault(renderer, draw_pass, scene) or (stage, cause)))
    finally:
        renderer.release_work()
        renderer.resize_pool(0)


def tiled_sort_fault(beside: Renderer) -> str:
    """Why the portable sort must serve, if it must. Blender does not promise shared memory to scripts."""
    global _tiled_sort_fault
    if _tiled_sort_fault is None:
        try:
            _tiled_sort_fault = (
                "Metal gives scripts no shared memory"
                if device.backend() == "METAL"
                else _tiled_sort_error(beside)
            )
        except SplatError:
            _tiled_sort_fault = "its shaders do not compile"
    return _tiled_sort_fault


def _tiled_sort_error(beside: Renderer) -> str:
    """The known scene fills no tile, so this sorts numbers: several tiles of them, with many ties."""
    count, memory = 5 * sizes.TILE // 2, beside.memory
    keys = np.random.default_rng(0).integers(0, 1 << 24, count) & 0xFF_07_3F
    sorter = TiledSorter(memory, count)

    def store(*_: object) -> None:
        for values, texture in ((keys, sorter.spare), (np.arange(count), sorter.order)):
            with memory.array_of("staging", values, sizes.SORT_BITS, "R32F") as staging:
                compiled(variants.STORE_ORDER).dispatch(count, first=0, staging=staging, elements=texture)

    try:
        sorter.sort_on_gpu(count, store, first_byte=0)
        order = transfers.read_words(memory, sorter.order, count, _SCRATCH_BYTES)
    finally:
        sorter.free()
    return "" if np.array_equal(order, np.argsort(keys, kind="stable")) else "it gives a wrong order"


def _upload(renderer: Renderer, pages: Array, grows: bool) -> None:
    step, slots = _SCRATCH_BYTES // sizes.STAGED_PAGE_BYTES, sizes.rounded_up(len(pages))
    renderer.resize_pool(sizes.rounded_up(step) if grows else slots)
    for first in range(0, len(pages), step):
        if grows and first == step:
            renderer.grow_pool(slots)
        assert renderer.pool is not None
        some = pages[first : first + step]
        renderer.pool.store(first + np.arange(len(some)), some)


def _picture_fault(renderer: Renderer, draw_pass: DrawPass, trial: Trial) -> str:
    scene, of_depth = trial.scene, trial.purpose == Purpose.DEPTH
    texels = "RGBA16F" if trial.purpose == Purpose.VIEWPORT else "RGBA32F"
    with (
        renderer.memory.texture("staging", SIZE, texels) as target,
        upload_occluder(renderer.memory, scene.occluder, draw_pass.view, draw_pass.window, SIZE) as surface,
    ):
        target.clear()
        renderer.draw(draw_pass, target, surface, of_depth)
        errors = np.abs(target.read() - scene.picture(of_depth))[scene.is_decided]
    errors[..., 0] /= scene.depths.max() if of_depth else 1
    return _difference(errors)


def _difference(errors: Array) -> str:
    if errors.max() <= _LARGEST_ERROR and errors.mean() <= _LARGEST_MEAN_ERROR:
        return ""
    return f"the test picture is off by up to {errors.max():.0%}"


def _quantiles_fault(renderer: Renderer, draw_pass: DrawPass, scene: KnownScene) -> str:
    wall = Mesh(
        np.array([(-9, -9, -4), (30, -9, -4), (-9, 30, -4)]),
        np.array([(0, 1, 2)]),
        [scene.view.camera_to_world],
    )
    if scene.projection != Projection.EQUIRECTANGULAR:
        depth = triangles.nearest_depth(renderer, [wall], scene.view, scene.view.whole)
        if not np.allclose(depth, 4, atol=0.01):
            return "a triangle is not at its depth"
    opacity = scene.picture(of_depth=False)[..., 3]
    found = quantiles.depth_quantiles(renderer, [draw_pass], opacity)[..., 0]
    errors = np.abs(found - [scene.depth_quantile(share) for share in quantiles.SHARES])[:, opacity > 0.1]
    return (
        ""
        if errors.mean() <= _LARGEST_MEAN_DEPTH_ERROR
        else f"they are off by {errors.mean():.2g} on average"
    )


def _measuring_fault(renderer: Renderer, draw_pass: DrawPass, scene: KnownScene, purpose: Purpose) -> str:
    measure = contributions.by_ellipses if purpose == Purpose.ELLIPSES else contributions.measure
    totals = (
        contributions.measure_to_carry(renderer, draw_pass, 0.0, _LEAST_PIXELS)
        if purpose == Purpose.CARRYING
        else measure(renderer, draw_pass, scene.occluder)
    ).collect()
    assert totals
    for pixels in (totals.pixels, total_pixels(totals.grades)):
        share = pixels.sum() / scene.picture(of_depth=False)[..., 3].sum()
        if not _MEASURED_RANGE[0] <= share <= _MEASURED_RANGE[1]:
            return f"it finds {share:.0%} of the pixels"
    return ""


def _depth_test_fault(renderer: Renderer, draw_pass: DrawPass, scene: KnownScene) -> str:
    """The picture must show in front of a far depth, and not behind a near one."""
    memory, depths = renderer.memory, depth_tested.LayerDepths(renderer, SIZE)
    with (
        depths,
        memory.texture("staging", SIZE, "RGBA16F") as layer,
        memory.texture("staging", SIZE, "RGBA16F") as screen,
        memory.texture("staging", SIZE, "DEPTH_COMPONENT32F") as order,
    ):
        layer.clear()
        depths.draw(replace(draw_pass, view=replace(scene.view, far=100.0)), layer, MeshOccluder([]))
        if cause := _difference(np.abs(layer.read() - scene.picture(of_depth=False))[scene.is_decided]):
            return cause
        is_solid = scene.picture(of_depth=False)[..., 3] > 0.5
        for depth in (0.0, 1.0):
            framebuffer = screen.framebuffer(depth=order)
            with framebuffer.bind():
                framebuffer.clear(color=(0, 0, 0, 0), depth=depth)
                depths.present(layer, is_linear=False)
            if abs((screen.read()[is_solid, 3] > 0).mean() - depth) > _LARGEST_ERROR:
                return "the test picture is not hidden by what is nearer, or is by what is farther"
    return ""


def _earlier_fault(renderer: Renderer, draw_pass: DrawPass, scene: KnownScene) -> tuple[str, str] | None:
    """Reads back what each stage left. Only a wrong result leads here, so this alone refuses nothing."""
    assert renderer.pool is not None
    renderer.release_work()
    total = renderer.sort(draw_pass)
    uploads = (
        (renderer.pool.records, scene.pages[:, : 4 * PAGE_ROWS].ravel()),
        (renderer.pool.extras, scene.pages[:, 4 * PAGE_ROWS :].ravel()),
        (renderer.spans, draw_pass.draw_list.words),
    )
    if wrong := sum(np.count_nonzero(renderer.read_words(held, len(sent)) != sent) for held, sent in uploads):
        return "uploading", f"{wrong:,} words arrived changed"

    elements = renderer.read_words(renderer.sorter.order, total)
    order = elements[elements >> 24 != 0xFF] & 0xFFFFFF
    is_complete = np.array_equal(np.sort(order), np.sort(scene.order))
    if not is_complete or np.diff(scene.depths[order]).max() > DEPTH_ROUNDING:
        return "sorting", "the test splats are in the wrong order, or the wrong ones are culled"

    numbers = order[: renderer.batch_size]
    renderer.batches(draw_pass, None, colour=True, depth=False).project(0, len(numbers))
    words = renderer.read_words(renderer.footprints, 8 * len(numbers)).reshape(-1, 8)
    centres, major = np.hsplit(words[:, :4].view(np.float32), 2)
    # The screen filter adds 0.1 or 0.3 to a variance.
    variances = np.linalg.eigvalsh(scene.covariances[numbers])[:, 1] + 0.2
    with np.errstate(all="ignore"):
        is_right = (
            np.allclose(centres, scene.centres[numbers], atol=0.01)
            and np.allclose((major**2).sum(axis=1), variances, atol=0.11)
            and np.allclose(words[:, 6:].view(np.float16)[:, :3], scene.colours[numbers], atol=0.01)
        )
    return None if is_right else ("projecting", "the test splats have the wrong places, sizes or colours")
