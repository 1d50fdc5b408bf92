"""Viewport renders with splats. Blender's own call no add-on, so ours take their place in the View menu.

`snapshot` makes a frame, `output` writes the frames as the scene's settings say, and `operator` runs both.
"""
