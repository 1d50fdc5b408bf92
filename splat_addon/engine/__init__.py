"""The one flow: view -> select -> load -> admit -> upload -> sort -> draw.

`engine.Engine` owns it. A viewport takes one step for each redraw and draws what is resident; a final
frame steps until nothing is pending. Nothing here imports `bpy`, and `gpu` is reached only through
`render`, which is loaded when the first picture is drawn.
"""
