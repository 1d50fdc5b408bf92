"""Viewports select in a worker process, so that a redraw takes the same time at any budget.

    Blender's process                          the planning worker
    client.py   -- inputs, chunks, grades -->  server.py: a ViewSession and a Streamer for each viewport
                <-- uploads, draw lists ----

One request is under way at a time. A viewport goes on drawing its last list while that serves its view.
"""
