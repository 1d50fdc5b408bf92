"""The one flow: view -> select -> load -> upload -> sort -> draw. Nothing here imports `bpy`.

`view_session` takes a view from coarse to settled. `planning` advances one for each `viewport`, which draws
what is resident; `frame` runs one to its end and then draws.
"""
