"""The view transform that a frame will be saved with, copied to the nodes and scenes that must undo it."""

from contextlib import suppress
from typing import Any

import bpy

from . import node_groups

# The white point that Color Balance takes for no change.
_NEUTRAL = {"Temperature": 6500.0, "Tint": 10.0}


def settings_of(scene: bpy.types.Scene) -> bpy.types.ColorManagedViewSettings | None:
    """None where the splats are light like any other."""
    image = scene.render.image_settings
    owner = image if image.color_management == "OVERRIDE" else scene
    return owner.view_settings if scene.splat_stream_render.color_mode == "CAPTURED" else None


def copy_view(settings: bpy.types.ColorManagedViewSettings | None, target: Any) -> None:
    """To anything that has `display_settings` and `view_settings`."""
    view, look = (settings.view_transform, settings.look) if settings else ("Standard", "None")
    # These two discard colour, so they cannot be undone; they act on the splats as on the rest.
    if view == "False Color":
        view, look = "AgX", "None"
    if look.endswith("Greyscale"):
        look = "None"
    # A capture holds sRGB values, whatever the scene's display is. Which names exist depends on the
    # OpenColorIO configuration and on the choice before, and only assigning one tells.
    _assign(target.display_settings, "display_device", "sRGB")
    _assign(target.view_settings, "view_transform", view, "Standard", "Un-tone-mapped")
    _assign(target.view_settings, "look", look, "None")


def follow(scene: bpy.types.Scene) -> None:
    """Set the compositor's groups to the scene's transform."""
    settings = settings_of(scene)
    for role, side in ((node_groups.TO_DISPLAY, "Input"), (node_groups.FROM_DISPLAY, "Output")):
        nodes = node_groups.group(role).nodes
        copy_view(settings, nodes["View"])
        _drive(nodes["Exposure"].outputs[0], settings, "exposure", 0.0)
        _drive(nodes["Gamma"].outputs[0], settings, "gamma", 1.0)
        balance = nodes["White Balance"]
        balance.mute = not (settings and settings.use_white_balance)
        sockets = {socket.identifier: socket for socket in balance.inputs}
        for name, neutral in _NEUTRAL.items():
            _drive(sockets[f"{side} {name}"], settings, f"white_balance_{name.lower()}", neutral)


def _assign(owner: bpy.types.bpy_struct, name: str, *choices: str) -> None:
    for choice in choices:
        with suppress(TypeError):
            setattr(owner, name, choice)
            return


def _drive(socket: bpy.types.NodeSocket, settings: Any, name: str, otherwise: float) -> None:
    """A driver follows animation. It has no expression, so it runs where scripts are not trusted."""
    socket.default_value = otherwise
    if settings:
        curve = socket.driver_add("default_value")
        curve.keyframe_points.clear()
        curve.driver.type = "SUM"
        target = curve.driver.variables.new().targets[0]
        target.id_type, target.id = "SCENE", settings.id_data
        owner = "" if settings == settings.id_data.view_settings else "render.image_settings."
        target.data_path = f"{owner}view_settings.{name}"
