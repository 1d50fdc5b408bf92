"""Run by Windows's Python: installs the zip as a user would, and renders with what it holds."""

import json
import sys
from functools import partial
from pathlib import Path

import bpy

from tests.final import stage

MODULE = "bl_ext.user_default.splat_stream"
archive, card, folder = sys.argv[1:]

bpy.ops.extensions.package_install_files(filepath=archive, repo="user_default", enable_on_install=True)
# The Pillow that the zip brought, not the one beside the bpy wheel.
sys.path.sort(key=lambda path: "resources" not in path)
for name, add_card in (("splats", partial(stage.add_splats, card)), ("mesh", stage.add_mesh_card)):
    stage.new_shot()
    stage.half_buried_cube(add_card)
    stage.render_to(Path(folder, f"{name}.png"))
modules = {name: sys.modules[name].__file__ for name in (MODULE, "PIL")}
Path(folder, "modules.json").write_text(json.dumps(modules))
