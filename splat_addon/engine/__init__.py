"""The one flow: view -> select -> load -> upload -> sort -> draw. Nothing here imports `bpy`.

`view_session` takes a view from coarse to settled. `viewport` advances one a step for each redraw and draws
what is resident; `frame` runs one to its end and then draws. Only those two need `gpu`.
"""
