"""Build one validated extension zip per platform, with Blender's own packaging tool."""

import argparse
import hashlib
import importlib.metadata
import os
import platform
import shutil
import subprocess
import sys
import tempfile
import tomllib
from collections.abc import Sequence
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
MANIFEST_PATH = ROOT / "blender_manifest.toml"
MANIFEST = tomllib.loads(MANIFEST_PATH.read_text())
LOCK_PATH = ROOT / "requirements" / "bpy52.txt"


def host_platform() -> str:
    system = {"win32": "windows", "darwin": "macos"}.get(sys.platform, "linux")
    return f"{system}-{'arm64' if platform.machine().lower() in ('arm64', 'aarch64') else 'x64'}"


def build(output: Path, platforms: Sequence[str]) -> list[Path]:
    output.mkdir(parents=True, exist_ok=True)
    archives = []
    with tempfile.TemporaryDirectory() as temporary:
        # Blender wants the package's __init__.py beside the manifest.
        source, built = Path(temporary, "source"), Path(temporary)
        shutil.copytree(ROOT / "splat_addon", source, ignore=shutil.ignore_patterns("__pycache__"))
        for path in (MANIFEST_PATH, ROOT / "LICENSE"):
            shutil.copy(path, source)
        (source / "wheels").mkdir()
        for wheel in MANIFEST["wheels"]:
            shutil.copy(_fetch_wheel(Path(wheel).name), source / wheel)
        _packaging_tool("build", "--source-dir", source, "--output-dir", built, "--split-platforms")
        for target in platforms:
            name = f"{MANIFEST['id']}-{MANIFEST['version']}-{target.replace('-', '_')}.zip"
            _packaging_tool("validate", built / name)
            archives.append(Path(shutil.move(built / name, output / name)))
    return archives


def _fetch_wheel(name: str) -> Path:
    """The wheel with this file name, downloaded once and checked against the lock file."""
    cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
    folder = Path(os.environ.get("SPLAT_STREAM_DEV") or cache / "splat-stream-dev") / "wheels"
    path = folder / name
    if not _is_locked(path):
        path.unlink(missing_ok=True)
        project, version, python, _, platforms = name.removesuffix(".whl").split("-")
        target = [
            "--python-version",
            python.removeprefix("cp").replace("py3", "313"),
            "--platform",
            platforms.split(".")[-1],
        ]
        download = [sys.executable, "-m", "pip", "download", "--quiet", "--no-deps", "--only-binary=:all:"]
        subprocess.run([*download, *target, "--dest", str(folder), f"{project}=={version}"], check=True)
    if not _is_locked(path):
        sys.exit(f"{name}, which the manifest lists, is not a wheel that {LOCK_PATH.name} pins")
    return path


def _is_locked(path: Path) -> bool:
    return path.is_file() and hashlib.sha256(path.read_bytes()).hexdigest() in LOCK_PATH.read_text()


def _packaging_tool(*arguments: str | Path) -> None:
    """`blender -c extension`, which the bpy wheel holds as a script for plain Python."""
    package = Path(str(importlib.metadata.distribution("bpy").locate_file("bpy")))
    (tool,) = package.glob("*/scripts/addons_core/bl_pkg/cli/blender_ext.py")
    result = subprocess.run([sys.executable, tool, *arguments], capture_output=True, text=True)
    if result.returncode:
        sys.exit(f"extension {arguments[0]} failed:\n{result.stdout}{result.stderr}")


def main() -> None:
    parser = argparse.ArgumentParser(prog="./run build", description=__doc__)
    parser.add_argument("--output", type=Path, default=ROOT / "dist", metavar="FOLDER", help="default: dist/")
    parser.add_argument("--platform", action="append", choices=MANIFEST["platforms"], help="default: all")
    args = parser.parse_args()
    for archive in build(args.output, args.platform or MANIFEST["platforms"]):
        print(archive)


if __name__ == "__main__":
    main()
