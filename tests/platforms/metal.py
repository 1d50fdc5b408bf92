"""Checks a shader as Blender would present it to Metal: after its own headers, as the body of a struct."""

import re
import subprocess
from itertools import product
from pathlib import Path

STAGES = {"comp": "GPU_COMPUTE_SHADER", "vert": "GPU_VERTEX_SHADER", "frag": "GPU_FRAGMENT_SHADER"}
_HEADERS = (
    *("msl_types", "msl_types_legacy", "msl_builtin", "msl_matrix", "msl_matrix_legacy"),
    *("msl_sampler", "msl_image", "msl_string", "compat_msl"),
)
_CLANG = (
    *("clang++", "--target=arm64-apple-macos13", "-std=c++17", "-nostdinc", "-fdeclspec"),
    *("-Xclang", "-cl-single-precision-constant"),  # Metal has no doubles
    *("-Wno-everything", "-Werror=return-type", "-Werror=c++11-narrowing", "-ferror-limit=5"),
)
_BUILT_IN = {
    "comp": [
        "const uint3 gl_GlobalInvocationID, gl_LocalInvocationID, gl_WorkGroupID, gl_NumWorkGroups",
        "const uint gl_LocalInvocationIndex",
    ],
    "vert": ["const int gl_VertexID, gl_InstanceID", "float4 gl_Position"],
    "frag": ["const float4 gl_FragCoord", "const bool gl_FrontFacing"],
}
_OUT_PARAMETER = re.compile(r"\b(?:in)?out\s+(\w+)\s+(\w+)")


class Compiler:
    def __init__(self, headers, folder):
        self._precompiled = {stage: folder / f"{stage}.pch" for stage in STAGES}
        prelude = folder / "prelude.h"
        files = [Path(__file__).with_name("metal_library.h")]
        files += [headers / f"gpu_shader_{name}.msl" for name in _HEADERS]
        prelude.write_text(_swizzles() + "".join(f'#include "{path}"\n' for path in files))
        for stage, macro in STAGES.items():
            options = ["-DGPU_METAL", f"-D{macro}", "-fpch-instantiate-templates", "-x", "c++-header"]
            errors = _clang(*options, prelude, "-o", self._precompiled[stage])
            assert not errors, f"Blender's headers need more of Metal's library:\n{errors}"

    def errors(self, source, stage, defines, text):
        """Clang's complaints about one stage, or "". Line numbers count from the start of `text`."""
        lines = [f"#define {name} {value}" for name, value in defines.items()]
        lines += ["struct Stage {", f'#line 1 "{source.name}.{stage}"']
        # Blender turns GLSL's out parameters into references.
        lines += [_OUT_PARAMETER.sub(r"\1 &\2", text), '#line 1 "resources"']
        lines += [f"{member};" for member in (*_BUILT_IN[stage], *_resources(source, stage))]
        lines += ["};", "void enter(Stage &stage) { stage.main(); }"]
        options = ["-fsyntax-only", "-include-pch", self._precompiled[stage], "-x", "c++", "-"]
        return _clang(*options, text="\n".join(lines))


def stages_of(source):
    return ("comp",) if source.corner is None else ("vert", "frag")


def _resources(source, stage):
    for name, kind in source.constants.items():
        yield f"const {kind.lower()} {name}"
    for name, kind in source.samplers.items():
        yield f"_sampler2D<{kind.removesuffix('_2D').lower()}, access::sample> {name}"
    for access, images in (("write", source.written), ("read_write", source.updated)):
        for name, texels in images.items():
            yield f"_sampler2D<{'uint' if texels.endswith('UI') else 'float'}, access::{access}> {name}"
    for name, kind in (source.smooth | source.flat).items():
        yield f"{'const ' * (stage == 'frag')}{kind.lower()} {name}"
    if stage == "vert":
        yield f"const {source.corner.lower()} corner"
    if stage == "frag":
        yield from (f"{kind.lower()} {name}" for name, kind in source.results.items())
        yield from ["float gl_FragDepth"] * source.writes_depth


def _swizzles():
    lines = []
    for size in (2, 3, 4):
        names = (
            "".join(letters)
            for alphabet in ("xyzw", "rgba")
            for length in (2, 3, 4)
            for letters in product(alphabet[:size], repeat=length)
        )
        lines.append(f"#define SWIZZLES_OF_{size} " + " ".join(f"SWIZZLE({len(n)}, {n})" for n in names))
    return "\n".join(lines) + "\n"


def _clang(*arguments, text=""):
    result = subprocess.run([*_CLANG, *map(str, arguments)], input=text, capture_output=True, text=True)
    return (result.stderr or f"clang ended with {result.returncode}") if result.returncode else ""
