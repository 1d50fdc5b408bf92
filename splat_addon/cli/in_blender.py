"""`blender -b -c splat_stream`: the same command line as `splat-stream`."""

import bpy

_handles: list[object] = []


def _run(argv: list[str]) -> int:
    from .main import main

    return main(argv)


def register() -> None:
    _handles.append(bpy.utils.register_cli_command("splat_stream", _run))


def unregister() -> None:
    bpy.utils.unregister_cli_command(_handles.pop())
