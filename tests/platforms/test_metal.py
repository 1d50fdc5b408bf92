"""Every shader against the Metal headers of each Blender. This is clang on C++, not Apple's compiler."""

import bpy  # noqa: F401  (it provides the gpu module)
import pytest

from splat_addon.render.programs import CONSTANTS, ShaderSource, stage_text
from splat_addon.render.variants import every_variant
from tests.platforms.metal import Compiler, stages_of
from tests.support import ROOT
from tests.support.parts import installed

PLANTED = ShaderSource("planted", constants={"count": "INT"}, written={"words": "R32UI"})


@pytest.fixture(scope="module", params=["bpy52", "bpy53"])
def version(request):
    return request.param


@pytest.fixture(scope="module")
def compiler(version, tmp_path_factory):
    return Compiler(installed(f"metal/{version}"), tmp_path_factory.mktemp(version))


def errors_in(compiler, statements):
    return compiler.errors(PLANTED, "comp", {}, f"void main() {{ {statements} }}")


def test_every_variant_compiles(compiler):
    failures, seen = [], set()
    for source, defines in every_variant():
        for stage in stages_of(source):
            seen.add(f"{source.name}.{stage}.glsl")
            if errors := compiler.errors(source, stage, CONSTANTS | defines, stage_text(source, stage)):
                failures.append(f"{source.name}.{stage} with {defines}:\n{errors}")
    assert not failures, "\n".join(failures)
    files = {path.name for path in (ROOT / "splat_addon/render/shaders").glob("*.*.glsl")}
    # Metal never gets the tiled sort.
    assert files - seen == {f"{step}_tiles.comp.glsl" for step in ("count", "scan", "scatter")}


def test_only_blender_53_supplies_half_packing(compiler, version):
    errors = errors_in(compiler, "uint word = packHalf2x16(vec2(1.0));")
    assert ("undeclared identifier 'packHalf2x16'" in errors) == bool(errors) == (version == "bpy52")


@pytest.mark.parametrize(
    ("fault", "repair"),
    [
        ("vec2 v = ivec2(1);", "vec2 v = vec2(ivec2(1));"),
        ("vec2 v = vec2(ivec2(1) * 0.5);", "vec2 v = vec2(ivec2(1)) * 0.5;"),
        ("vec3 v = vec3(vec4(1.0));", "vec3 v = vec4(1.0).xyz;"),
        ("uint n = max(1u, count);", "uint n = max(1u, uint(count));"),
        ("float x = roundEven(0.5);", "float x = round(0.5);"),
        ("float x = length(0.5);", "float x = abs(0.5);"),
        ("bool same = vec2(0.0) == vec2(1.0);", "bool same = all(equal(vec2(0.0), vec2(1.0)));"),
        ("float device = 1.0;", "float part = 1.0;"),
        ("imageLoad(words, ivec2(0));", "imageStore(words, ivec2(0), uvec4(0u));"),
    ],
)
def test_a_planted_fault_is_noticed(compiler, fault, repair):
    assert "error" in errors_in(compiler, fault)
    assert errors_in(compiler, repair) == ""
