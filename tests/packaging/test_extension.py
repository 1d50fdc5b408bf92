import tomllib
import zipfile

import pytest

from scripts.build_extension import MANIFEST, build
from splat_addon import VERSION
from tests.support import ROOT

WHEEL_TAGS = {
    "linux-x64": ["cp313-manylinux_2_27_x86_64", "cp314-manylinux_2_27_x86_64"],
    "macos-arm64": ["cp313-macosx_11_0_arm64"],
    "windows-x64": ["cp313-win_amd64"],
    "windows-arm64": ["cp313-win_arm64"],
}


def test_each_zip_holds_the_package_and_only_its_own_wheels(tmp_path):
    package = ROOT / "splat_addon"
    sources = {p.relative_to(package).as_posix() for p in package.rglob("*") if p.suffix in (".py", ".glsl")}
    assert any(name.endswith(".glsl") for name in sources)
    for platform, path in zip(WHEEL_TAGS, build(tmp_path, list(WHEEL_TAGS)), strict=True):
        with zipfile.ZipFile(path) as archive:
            names = set(archive.namelist())
        wheels = {name for name in names if name.startswith("wheels/pillow-")}
        pure = {name for name in names if name.endswith("-py3-none-any.whl")}
        assert {name.split("-")[0] for name in pure} == {"wheels/platformdirs", "wheels/tqdm"}
        assert names - wheels - pure == sources | {"blender_manifest.toml", "LICENSE"}
        assert sorted(name.split("-", 3)[3].split(".")[0] for name in wheels) == WHEEL_TAGS[platform]


def test_the_manifest_the_package_and_the_changelog_state_one_version():
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    assert project["version"] == MANIFEST["version"] == VERSION
    assert f"## {project['version']}\n" in (ROOT / "CHANGELOG.md").read_text()


@pytest.mark.parametrize("lock", ["requirements/*.txt", "scripts/converter/package-lock.json"])
def test_lock_files_work_with_any_registry(lock):
    assert {"://" in path.read_text() for path in ROOT.glob(lock)} == {False}
