"""The entry point of `splat-stream`, `python -m splat_addon` and `blender -b -c splat_stream`."""

import argparse
import os
import re
import shutil
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import NoReturn

from ..core.asset import ReadOptions
from ..core.disk_cache import DiskCache
from ..core.errors import SplatError
from . import convert, doctor, info, render
from .console import PROGRAM, say

_COMMANDS = {"info": info, "render": render, "convert": convert, "doctor": doctor}
# argparse would take a value such as -Y or -1,0,2 for another option.
_SIGNED_OPTIONS = {"--up-axis", "--eye", "--target", "--camera-up", "--foveation-target", "--near"}
_INTERRUPTED = 130


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        say(message)
        self.exit(2)


def main(argv: Sequence[str]) -> int:
    """Run one command and give its exit status."""
    parser = _build_parser()
    try:
        args = parser.parse_args(_attach_signed_values(argv) or ["--help"])
    except SystemExit as stop:
        return int(stop.code or 0)
    cache = DiskCache(args.cache_folder.absolute()) if args.cache_folder else DiskCache()
    args.read_options = ReadOptions(cache, online=not args.offline and _blender_allows_network())
    try:
        return int(_COMMANDS[args.command].run(args))
    except SplatError as error:
        say(str(error))
    except MemoryError:
        say(f"{args.command} ran out of memory")
    except KeyboardInterrupt:
        say("interrupted")
        return _INTERRUPTED
    return 1


def console() -> NoReturn:
    try:
        status = main(sys.argv[1:])
        sys.stdout.flush()
    except BrokenPipeError:
        # The reader, such as `head`, has had enough. Python would complain again when it flushes at exit.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        status = 1
    if bpy := sys.modules.get("bpy"):
        # Blender is slow to take itself apart, and all that would outlast it is its temporary folder.
        # When it could not make one of its own, it names the system's.
        if re.fullmatch(r"blender_\w{6}", Path(bpy.app.tempdir).name):
            shutil.rmtree(bpy.app.tempdir, ignore_errors=True)
        _exit_at_once(status)
    sys.exit(status)


def _exit_at_once(status: int) -> NoReturn:
    sys.stderr.flush()
    if sys.platform == "win32":
        import ctypes

        # There `os._exit` still runs the destructors of every DLL, on a Blender that was not shut down:
        # it lists all its memory as leaked, and the driver aborts.
        kernel = ctypes.WinDLL("kernel32")
        kernel.GetCurrentProcess.restype = ctypes.c_void_p
        kernel.TerminateProcess(ctypes.c_void_p(kernel.GetCurrentProcess()), status)
    os._exit(status)


def _build_parser() -> argparse.ArgumentParser:
    parser = _Parser(
        prog=PROGRAM, description="Inspect, render and convert Gaussian-splat scenes of any size."
    )
    commands = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")
    for name, module in _COMMANDS.items():
        summary = (module.__doc__ or "").partition("\n")[0]
        command = commands.add_parser(name, help=summary, description=summary, allow_abbrev=False)
        module.add_arguments(command)
        group = command.add_argument_group("cache and network")
        group.add_argument("--cache-folder", type=Path, metavar="FOLDER", help="default: the user's cache")
        group.add_argument("--offline", action="store_true", help="read a URL from the cache alone")
    return parser


def _attach_signed_values(argv: Sequence[str]) -> list[str]:
    words: list[str] = []
    for word in argv:
        if words and words[-1] in _SIGNED_OPTIONS and not word.startswith("--"):
            words[-1] += f"={word}"
        else:
            words.append(word)
    return words


def _blender_allows_network() -> bool:
    """Allow Online Access binds inside the Blender program. The wheel has no program and no such choice."""
    bpy = sys.modules.get("bpy")
    return bpy is None or not bpy.app.binary_path or bool(bpy.app.online_access)
