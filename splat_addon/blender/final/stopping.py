"""Stops a render from one of its handlers, so that it writes nothing more and Blender exits with 1.

Blender only prints an exception from a handler, and has no call for this. But a render that loses its
camera sets the one flag that stops all renders. So a second one is started, and loses its camera.
"""

from contextlib import suppress

import bpy

from . import main_thread, temporary

_ROLE = "stop"


def stop_render() -> None:
    main_thread.call(_render_without_camera)


def _render_without_camera() -> None:
    scene = temporary.marked(bpy.data.scenes.new("Splat Stream Stop"), _ROLE)
    scene.camera = temporary.marked(bpy.data.objects.new("Splat Stream Stop", None), _ROLE)
    with temporary.without_handlers(), suppress(RuntimeError):
        bpy.app.handlers.render_init.append(lambda *_: setattr(scene, "camera", None))
        bpy.ops.render.render(scene=scene.name)
    temporary.remove(_ROLE)
