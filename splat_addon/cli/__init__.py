"""The command line. Each command is a module with `add_arguments(parser)` and `run(args) -> int`.

Building the parser imports every command, so they import Pillow and Blender only inside `run`.
"""
