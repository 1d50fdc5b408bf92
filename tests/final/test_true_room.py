"""A scan of a room, with balls in it, against Cycles' picture of the room itself."""

import numpy as np


def test_integrate_comes_close_to_the_truth(stage, tmp_path):
    import bpy

    from tests.support import rooms

    size, samples = (240, 150), 32
    room = rooms.write_truth(3, tmp_path, size, samples)
    rooms.scanned_shot(tmp_path / "room.sog", "CYCLES", size, samples)
    bpy.ops.splat_stream.integrate()
    assert rooms.decibels_over_the_balls(tmp_path, stage.render_to(tmp_path / "ours.png")) > 28
    stops = bpy.context.scene.splat_stream.integration.panorama["splat_stream_stops"]
    assert abs(stops - np.log2(room.lamp_radiance)) < 0.5
