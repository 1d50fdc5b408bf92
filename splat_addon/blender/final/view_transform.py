"""Keeps the join node's display transform equal to the one that the frame will be saved with."""

from contextlib import suppress

import bpy

from . import node_groups

_UNLIMITED = 1e4
# The white point that Color Balance takes for no change.
_NEUTRAL = {"Temperature": 6500.0, "Tint": 10.0}


def follow(scene: bpy.types.Scene) -> None:
    owner = (
        scene.render.image_settings if scene.render.image_settings.color_management == "OVERRIDE" else scene
    )
    keeps_colors = scene.splat_stream_render.color_mode == "CAPTURED"
    settings = owner.view_settings if keeps_colors else None
    prefix = "view_settings." if owner == scene else "render.image_settings.view_settings."

    def drive(socket: bpy.types.NodeSocket, name: str | None, otherwise: float) -> None:
        _drive(socket, prefix + name if settings and name else None, otherwise)

    for role, side in ((node_groups.TO_DISPLAY, "Input"), (node_groups.FROM_DISPLAY, "Output")):
        for tree in node_groups.with_role(role):
            nodes = tree.nodes
            is_standard = _choose_view(nodes["View"], owner.display_settings, settings)
            drive(nodes["Exposure"].outputs[0], "exposure", 0.0)
            drive(nodes["Gamma"].outputs[0], "gamma", 1.0)
            if role == node_groups.FROM_DISPLAY:
                # A tone map has no inverse above white.
                drive(nodes["Ceiling"].outputs[0], None, _UNLIMITED if is_standard else 1.0)
            balance = nodes["White Balance"]
            balance.mute = not (settings and settings.use_white_balance)
            sockets = {socket.identifier: socket for socket in balance.inputs}
            for name, neutral in _NEUTRAL.items():
                drive(sockets[f"{side} {name}"], f"white_balance_{name.lower()}", neutral)


def _choose_view(
    node: bpy.types.Node,
    display: bpy.types.ColorManagedDisplaySettings,
    settings: bpy.types.ColorManagedViewSettings | None,
) -> bool:
    """Returns whether the view is the plain sRGB curve."""
    view, look = (settings.view_transform, settings.look) if settings else ("Standard", "None")
    # These two discard colour, so they cannot be undone; they act on the splats as on the rest.
    if view == "False Color":
        view, look = "AgX", "None"
    if look.endswith("Greyscale"):
        look = "None"
    # A capture holds sRGB values, whatever the scene's display is. Which names exist depends on the
    # OpenColorIO configuration and on the choice before, and only assigning one tells.
    _assign(node.display_settings, "display_device", "sRGB", display.display_device)
    _assign(node.view_settings, "view_transform", view, "Standard", "Un-tone-mapped")
    _assign(node.view_settings, "look", look, "None")
    return node.view_settings.view_transform == "Standard" and node.view_settings.look == "None"


def _assign(owner: bpy.types.bpy_struct, name: str, *choices: str) -> None:
    for choice in choices:
        with suppress(TypeError):
            if getattr(owner, name) != choice:
                setattr(owner, name, choice)
            return


def _drive(socket: bpy.types.NodeSocket, path: str | None, otherwise: float) -> None:
    """A driver follows animation. It has no expression, so it runs where scripts are not trusted."""
    socket.driver_remove("default_value")
    socket.default_value = otherwise
    if path:
        curve = socket.driver_add("default_value")
        curve.keyframe_points.clear()
        curve.driver.type = "SUM"
        variable = curve.driver.variables.new()
        variable.type = "CONTEXT_PROP"
        variable.targets[0].context_property, variable.targets[0].data_path = "ACTIVE_SCENE", path
