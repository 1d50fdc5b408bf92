"""Splats in 3D viewports.

`handler` runs inside each redraw: it reads the view and the depth of the meshes
(`occlusion`), lets the engine take one step and presents the result. A redraw cannot ask for
another, so it leaves its requests in `state`, and the add-on's timer acts on them.
"""
