"""Builds shader programs from the files in `shaders/` and runs them."""

from contextlib import suppress
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path
from typing import Any

import gpu

from .memory import Texture
from .sizes import BLOCK, FOOTPRINT_BITS, LIST_BITS, PLACEMENT_BITS, SORT_BITS

SPLATS_PER_INSTANCE = 256
_GROUP = 64
_GROUPS_PER_ROW = 1024
_CONSTANTS = {
    "SORT_BITS": str(SORT_BITS),
    "LIST_BITS": str(LIST_BITS),
    "PLACEMENT_BITS": str(PLACEMENT_BITS),
    "FOOTPRINT_BITS": str(FOOTPRINT_BITS),
    "BLOCK": f"{BLOCK}u",
    "SPLATS_PER_INSTANCE": f"{SPLATS_PER_INSTANCE}u",
    "GRID_WIDTH": f"{_GROUP * _GROUPS_PER_ROW}u",
}


@dataclass(frozen=True, eq=False)
class Source:
    """A program's files and resources. It is a compute shader unless it has a `corner`."""

    name: str
    libraries: tuple[str, ...] = ()
    constants: dict[str, str] = field(default_factory=dict)  # name: type
    samplers: dict[str, str] = field(default_factory=dict)  # name: type
    written: dict[str, str] = field(default_factory=dict)  # name: format
    updated: dict[str, str] = field(default_factory=dict)  # name: format; read and written
    corner: str | None = None  # the type of the one vertex attribute
    smooth: dict[str, str] = field(default_factory=dict)
    flat: dict[str, str] = field(default_factory=dict)


@dataclass(frozen=True)
class Call:
    """A program with its textures, to be run many times with only a few integers changing."""

    shader: Any
    textures: list[tuple[Any, str, Any]]

    def bind(self, **integers: int) -> None:
        self.shader.bind()
        for attach, name, handle in self.textures:
            attach(name, handle)
        for name, value in integers.items():
            self.shader.uniform_int(name, value)

    def dispatch(self, invocations: int, **integers: int) -> None:
        self.bind(**integers)
        groups = max(1, -(-invocations // _GROUP))
        gpu.compute.dispatch(self.shader, min(groups, _GROUPS_PER_ROW), -(-groups // _GROUPS_PER_ROW), 1)


class Program:
    def __init__(self, source: Source, defines: dict[str, int]) -> None:
        self._source = source
        info: Any = gpu.types.GPUShaderCreateInfo()
        for name, value in (_CONSTANTS | defines).items():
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
        if source.corner is None:
            info.local_group_size(_GROUP, 1, 1)
            info.compute_source(_text(source, "comp"))
        else:
            between: Any = gpu.types.GPUStageInterfaceInfo(f"splat_stream_{source.name}")
            for name, kind in source.smooth.items():
                between.smooth(kind, name)
            for name, kind in source.flat.items():
                between.flat(kind, name)
            info.vertex_in(0, source.corner, "corner")
            info.vertex_out(between)
            info.fragment_out(0, "VEC4", "result")
            info.vertex_source(_text(source, "vert"))
            info.fragment_source(_text(source, "frag"))
        self.shader = gpu.shader.create_from_info(info)

    def call(self, **values: Any) -> Call:
        """Sets the constants, which the shader keeps until its next call."""
        shader, textures = self.shader, []
        shader.bind()
        for name, value in values.items():
            if isinstance(value, Texture):
                attach = shader.uniform_sampler if name in self._source.samplers else shader.image
                textures.append((attach, name, value.handle))
            else:
                is_integer = self._source.constants[name].startswith("I")
                # OpenGL removes the constants that a variant does not use.
                with suppress(ValueError):
                    (shader.uniform_int if is_integer else shader.uniform_float)(name, value)
        return Call(shader, textures)

    def dispatch(self, invocations: int, **values: Any) -> None:
        self.call(**values).dispatch(invocations)


# Never freed: Mesa's software OpenGL can crash at the next draw after a shader it has used is deleted.
@cache
def compiled(source: Source, **defines: int) -> Program:
    return Program(source, {name: int(value) for name, value in defines.items()})


def _text(source: Source, stage: str) -> str:
    folder = Path(__file__).with_name("shaders")
    names = ("common", *source.libraries, f"{source.name}.{stage}")
    return "\n".join((folder / f"{name}.glsl").read_text(encoding="utf-8") for name in names)
