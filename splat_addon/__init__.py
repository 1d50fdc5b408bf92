"""Splat Stream: Gaussian-splat scenes of any size in Blender, under one VRAM budget.

Worker processes import this package too, so nothing here may import `bpy` before it is needed.
"""

VERSION = "0.2.0"


def register() -> None:
    from . import blender

    blender.register(_command_line)


def unregister() -> None:
    from . import blender

    blender.unregister()


def _command_line(argv: list[str]) -> int:
    from .cli.main import main

    return main(argv)
