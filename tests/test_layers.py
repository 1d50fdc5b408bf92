import ast
import subprocess
import sys

from tests.support import ROOT

PACKAGE = ROOT / "splat_addon"


def imports_of(path):
    for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
        if isinstance(node, ast.Import):
            yield from (alias.name.partition(".")[0] for alias in node.names)
        elif isinstance(node, ast.ImportFrom) and node.level == 0:
            yield node.module.partition(".")[0]


def test_the_packages_that_workers_use_load_without_blender():
    files = [path for name in ("formats", "lod", "streaming") for path in (PACKAGE / name).rglob("*.py")]
    modules = [".".join(path.relative_to(ROOT).with_suffix("").parts) for path in files]
    script = f"import sys, splat_addon.engine.engine, {', '.join(modules)}\n"
    script += "print({'bpy', 'gpu'} & set(sys.modules))"
    result = subprocess.run(
        [sys.executable, "-c", script], cwd=ROOT, capture_output=True, text=True, check=True
    )
    assert result.stdout.strip() == "set()"


def test_each_blender_module_is_used_only_by_its_own_packages():
    users = {"bpy": set(), "gpu": set()}
    for path in PACKAGE.rglob("*.py"):
        for name in users.keys() & set(imports_of(path)):
            users[name].add(path.relative_to(PACKAGE).parts[0])
    assert users["bpy"] == {"blender", "cli"}
    assert {"render"} <= users["gpu"] <= {"render", "blender"}
