"""Builds shader programs from the files in `shaders/`, and runs them over their triangles."""

import math
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path
from typing import Any

import gpu
import numpy as np

from ..streaming.sizes import (
    BLOCK,
    DIGITS,
    FOOTPRINT_BITS,
    LIST_BITS,
    PLACEMENT_BITS,
    SORT_BITS,
    TILE,
    TRACING_BITS,
)
from . import device, mappings
from .textures import Texture

SPLATS_PER_INSTANCE = 256
_GROUP = 64
_GROUPS_PER_ROW = 1024
CONSTANTS = {
    "SORT_BITS": str(SORT_BITS),
    "LIST_BITS": str(LIST_BITS),
    "PLACEMENT_BITS": str(PLACEMENT_BITS),
    "FOOTPRINT_BITS": str(FOOTPRINT_BITS),
    "TRACING_BITS": str(TRACING_BITS),
    "BLOCK": f"{BLOCK}u",
    "DIGITS": f"{DIGITS}u",
    "TILE": f"{TILE}u",
    "GROUPS_PER_ROW": f"{_GROUPS_PER_ROW}u",
    # Blender drops the keyword from a script's source, but not from a macro. Metal has no such thing.
    "WORKGROUP_MEMORY": "shared",
    "SPLATS_PER_INSTANCE": f"{SPLATS_PER_INSTANCE}u",
    "GRID_WIDTH": f"{_GROUP * _GROUPS_PER_ROW}u",
}
# On OpenGL, Blender 5.3 takes every sampler to be at location 0, and so attaching a texture
# overwrites whichever uniform the driver has put there. This one keeps the others away from it.
_RESERVED_LOCATION = "layout(location = 0) uniform int reserved_location;\n"


@dataclass(frozen=True, eq=False)
class ShaderSource:
    """A program's files and resources. It is a compute shader unless it has a `corner`."""

    name: str
    libraries: tuple[str, ...] = ()
    options: dict[str, tuple[int, ...]] = field(default_factory=dict)  # macro: its values
    constants: dict[str, str] = field(default_factory=dict)  # name: type
    samplers: dict[str, str] = field(default_factory=dict)  # name: type
    written: dict[str, str] = field(default_factory=dict)  # name: format
    updated: dict[str, str] = field(default_factory=dict)  # name: format; read and written
    corner: str | None = None  # the type of the one vertex attribute
    smooth: dict[str, str] = field(default_factory=dict)
    flat: dict[str, str] = field(default_factory=dict)
    results: dict[str, str] = field(default_factory=lambda: {"result": "VEC4"})  # the fragment's outputs
    writes_depth: bool = False
    group: int = _GROUP  # invocations in a workgroup
    shares_memory: bool = False

    @property
    def inputs(self) -> set[str]:
        return {*self.constants, *self.samplers, *self.written, *self.updated}


@dataclass(frozen=True)
class Call:
    """A program with its textures, to be run many times with only a few integers changing."""

    shader: Any
    samplers: dict[str, Any]
    images: dict[str, Any]
    placeholder: Any
    group: int

    def dispatch(self, invocations: int, **integers: int) -> None:
        self._bind(integers)
        groups = max(1, -(-invocations // self.group))
        gpu.compute.dispatch(self.shader, min(groups, _GROUPS_PER_ROW), -(-groups // _GROUPS_PER_ROW), 1)
        self._unbind()

    def draw(self, geometry: Any, instances: int, **integers: int) -> None:
        self._bind(integers)
        geometry.draw_instanced(self.shader, instance_count=instances)
        self._unbind()

    def _bind(self, integers: dict[str, int]) -> None:
        mappings.check()
        self.shader.bind()
        for name, handle in self.samplers.items():
            self.shader.uniform_sampler(name, handle)
        for name, handle in self.images.items():
            self.shader.image(name, handle)
        for name, value in integers.items():
            self.shader.uniform_int(name, value)

    def _unbind(self) -> None:
        """On OpenGL, Blender skips binding a texture whose number it has on record for that unit.

        Freeing a texture clears the record of the current context only, and there is none while a file
        loads. The driver then reuses the number, and the new texture is never bound.
        """
        for name in self.samplers if self.placeholder is not None else ():
            self.shader.uniform_sampler(name, self.placeholder)


class Program:
    def __init__(self, source: ShaderSource, defines: dict[str, int]) -> None:
        self._source = source
        info: Any = gpu.types.GPUShaderCreateInfo()
        for name, value in (CONSTANTS | defines).items():
            info.define(name, str(value))
        for name, kind in source.constants.items():
            info.push_constant(kind, name)
        for slot, (name, kind) in enumerate(source.samplers.items()):
            info.sampler(slot, kind, name)
        for slot, (name, texels) in enumerate((source.written | source.updated).items()):
            access = {"READ", "WRITE"} if name in source.updated else {"WRITE"}
            info.image(
                slot, texels, "UINT_2D" if texels.endswith("UI") else "FLOAT_2D", name, qualifiers=access
            )
        is_opengl = device.backend() == "OPENGL"
        prefix = _RESERVED_LOCATION * is_opengl
        self._placeholder = _placeholder() if is_opengl else None
        if source.corner is None:
            info.local_group_size(source.group, 1, 1)
            info.compute_source(prefix + stage_text(source, "comp"))
        else:
            between: Any = gpu.types.GPUStageInterfaceInfo(f"splat_stream_{source.name}")
            for name, kind in source.smooth.items():
                between.smooth(kind, name)
            for name, kind in source.flat.items():
                between.flat(kind, name)
            info.vertex_in(0, source.corner, "corner")
            if source.smooth or source.flat:
                info.vertex_out(between)
            for slot, (name, kind) in enumerate(source.results.items()):
                info.fragment_out(slot, kind, name)
            if source.writes_depth:
                info.depth_write("ANY")
            info.vertex_source(stage_text(source, "vert"))
            info.fragment_source(prefix + stage_text(source, "frag"))
        try:
            self.shader = gpu.shader.create_from_info(info)
        except Exception as error:  # Blender raises nothing narrower
            raise device.fault("compiling", f"the shader {source.name} does not compile") from error

    def call(self, **values: Any) -> Call:
        """Sets the constants, which the shader keeps until its next call."""
        shader = self.shader
        samplers: dict[str, Any] = {}
        images: dict[str, Any] = {}
        shader.bind()
        for name, value in values.items():
            if isinstance(value, Texture):
                (samplers if name in self._source.samplers else images)[name] = value.handle
            else:
                is_integer = self._source.constants[name].startswith("I")
                # OpenGL removes the constants that a variant does not use.
                with suppress(ValueError):
                    (shader.uniform_int if is_integer else shader.uniform_float)(name, value)
        return Call(shader, samplers, images, self._placeholder, self._source.group)

    def dispatch(self, invocations: int, **values: Any) -> None:
        """The constant `count` is the number of invocations, unless it is given."""
        if "count" in self._source.constants:
            values.setdefault("count", invocations)
        self.call(**values).dispatch(invocations)


@cache
def compiled(source: ShaderSource, **defines: int) -> Program:
    """An option that has only one value need not be given."""
    assert all(value in source.options[name] for name, value in defines.items())
    return _program(source, tuple(int(defines.get(name, own[0])) for name, own in source.options.items()))


# Never freed: Mesa's software OpenGL can crash at the next draw after a shader it has used is deleted.
@cache
def _program(source: ShaderSource, values: tuple[int, ...]) -> Program:
    return Program(source, dict(zip(source.options, values, strict=True)))


@cache
def _placeholder() -> Any:
    return gpu.types.GPUTexture((1, 1), format="R32F")


def stage_text(source: ShaderSource, stage: str) -> str:
    folder = Path(__file__).with_name("shaders")
    names = ("common", *source.libraries, f"{source.name}.{stage}")
    return "\n".join((folder / f"{name}.glsl").read_text(encoding="utf-8") for name in names)


def _batch(corners: Any, triangles: Any = None) -> Any:
    layout = gpu.types.GPUVertFormat()
    layout.attr_add(id="corner", comp_type="F32", len=corners.shape[1], fetch_mode="FLOAT")
    vertices = gpu.types.GPUVertBuf(layout, len(corners))
    vertices.attr_fill("corner", corners)
    indices = None if triangles is None else gpu.types.GPUIndexBuf(type="TRIS", seq=triangles)
    return gpu.types.GPUBatch(type="TRIS", buf=vertices, elem=indices)


@cache
def splat_batch(software: bool) -> Any:
    """Each outline holds the unit circle. A GPU pays for area, and a software driver for each triangle."""
    if software:
        outline = np.array([(-math.sqrt(3), -1), (math.sqrt(3), -1), (0, 2)])
        triangles = np.array([(0, 1, 2)])
    else:
        outline, triangles = np.array([(-1, -1), (1, -1), (1, 1), (-1, 1)]), np.array([(0, 1, 2), (0, 2, 3)])
    splat = np.arange(SPLATS_PER_INSTANCE)
    corners = np.column_stack([np.tile(outline, (len(splat), 1)), np.repeat(splat, len(outline))])
    indices = (splat[:, None, None] * len(outline) + triangles).reshape(-1, 3)
    return _batch(corners.astype(np.float32), indices.astype(np.int32))


@cache
def triangle_batch() -> Any:
    return _batch(np.array([(v, t) for t in range(SPLATS_PER_INSTANCE) for v in range(3)], np.float32))


def fill_framebuffer(call: Call, blend: str, depth_test: str = "NONE") -> None:
    with device.drawing(blend, depth_test):
        call.draw(_screen_batch(), 1)


@cache
def _screen_batch() -> Any:
    return _batch(np.array([(0, 0), (2, 0), (0, 2)], np.float32))
