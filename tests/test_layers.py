"""The package's structure: what may import what, and what things are called."""

import ast
import subprocess
import sys
from collections import Counter
from graphlib import TopologicalSorter

import pytest

from tests.support import ROOT

# Each may import only those before it.
LAYERS = [
    "core",
    "sources",
    "formats",
    "lod",
    "streaming",
    "survey",
    "building",
    "exporting",
    "surface",
    "render",
    "engine",
    "doctor",
    "blender",
    "cli",
]
NEED_BLENDER = ("render", "blender", "doctor.drawing", "cli.render_blend", "cli.blend_file")
DRAWING_DRIVERS = ("engine.frame", "engine.viewport", "engine.layer", "engine.measuring")
PACKAGE = ROOT / "splat_addon"
TREES = {
    ".".join(path.relative_to(PACKAGE).with_suffix("").parts): ast.parse(path.read_bytes())
    for path in PACKAGE.glob("*/**/*.py")
}


def imports_of(name):
    """Also those inside functions. Our own modules are named as in TREES, and others by their package."""
    for node in ast.walk(TREES[name]):
        if isinstance(node, ast.Import):
            yield from (alias.name.partition(".")[0] for alias in node.names)
        elif isinstance(node, ast.ImportFrom) and node.level == 0:
            yield node.module.partition(".")[0]
        elif isinstance(node, ast.ImportFrom):
            base = name.split(".")[: -node.level] + (node.module.split(".") if node.module else [])
            for alias in node.names:
                options = ([*base, alias.name], [*base, alias.name, "__init__"], base, [*base, "__init__"])
                yield next((each for each in map(".".join, options) if each in TREES), "splat_addon")


def loaded_blender_modules(names, first=""):
    modules = ", ".join(f"splat_addon.{name.removesuffix('.__init__')}" for name in names)
    script = f"{first}import os, sys, {modules}\n"
    script += "print(sorted({'bpy', 'gpu'} & set(sys.modules)), flush=True)\nos._exit(0)"
    result = subprocess.run([sys.executable, "-c", script], cwd=ROOT, capture_output=True, text=True)
    assert result.returncode == 0, result.stderr
    return result.stdout.splitlines()[-1]


def test_all_that_does_not_draw_loads_without_blender():
    names = [name for name in TREES if not name.startswith(NEED_BLENDER + DRAWING_DRIVERS)]
    assert "engine.view_session" in names
    assert loaded_blender_modules(names) == "[]"


@pytest.mark.gpu
def test_every_module_loads_in_blender():
    assert loaded_blender_modules(TREES, "import bpy\n") == "['bpy', 'gpu']"


def test_no_package_imports_a_higher_one():
    for name in TREES:
        for other in TREES.keys() & imports_of(name):
            assert LAYERS.index(other.split(".")[0]) <= LAYERS.index(name.split(".")[0]), (name, other)


def test_there_is_no_import_cycle():
    TopologicalSorter({name: TREES.keys() & imports_of(name) for name in TREES}).prepare()


def test_each_blender_module_is_used_only_by_its_own_packages():
    def users(module):
        return {name.split(".")[0] for name in TREES if module in imports_of(name)}

    assert (users("bpy"), users("gpu")) == ({"blender", "cli"}, {"render", "blender"})


def test_no_two_public_classes_share_a_name():
    names = Counter(
        node.name for tree in TREES.values() for node in tree.body if isinstance(node, ast.ClassDef)
    )
    assert [name for name, count in names.items() if count > 1 and not name.startswith("_")] == []
