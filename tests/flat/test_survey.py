"""The up axis and the first view."""

from dataclasses import replace

import numpy as np
import pytest

from benchmarks.ply_writer import write_ply
from splat_addon.building.opening import open_asset, open_with_outline
from splat_addon.core.asset import Upright
from splat_addon.core.geometry import sphere_points, transformed
from splat_addon.core.placement import file_to_world
from splat_addon.streaming.decoding import load
from splat_addon.survey.outline import outline_of
from splat_addon.survey.sample import sample_of
from tests.flat.helpers import exact
from tests.support.sog_writer import Splats, join

FRAMES = ("-Y", "+Y", "+Z")


def box(low, high, spacing, color=0.5, faces="xXyYzZ"):
    """In a world whose Z is up. A capital names the face at the high end."""
    parts = []
    for face in faces:
        axis = "xyz".index(face.lower())
        steps = [np.arange(a, b, spacing) for a, b in zip(low, high, strict=True)]
        steps[axis] = [(high if face.isupper() else low)[axis]]
        points = np.stack(np.meshgrid(*steps), axis=-1).reshape(-1, 3)
        parts.append(Splats(points, np.where(np.arange(3) == axis, 0.002, 0.8 * spacing), color))
    return join(parts)


def yard():
    return join(
        [box((-9, -9, 0), (9, 9, 0.1), 0.25, faces="z"), box((-2, -1, 0), (1, 2, 3), 0.1, 0.8, "xXyYZ")]
    )


def room():
    furniture = [box((x, 1, 0), (x + 1, 1.8, 0.8), 0.04, 0.3) for x in (-2.5, 1)]
    return join(
        [box((-3, -2, 0), (3, 2, 2.5), 0.1), *furniture, box((-1, -1, 2.4), (1, 0, 2.5), 0.1, 1, "z")]
    )


def ball():
    return Splats(sphere_points(5000), 0.04)


def outline_in(frame, splats, tmp_path, options, comments=(), tilt=0.0):
    turn = np.eye(4)
    turn[1:3, 1:3] = (np.cos(tilt), -np.sin(tilt)), (np.sin(tilt), np.cos(tilt))
    path = write_ply(
        tmp_path / f"{frame}.ply", transformed(exact(splats), file_to_world(frame).T @ turn), comments
    )
    return open_with_outline(str(path), options, None, True, lambda _: None)[1]


@pytest.mark.parametrize("frame", FRAMES)
@pytest.mark.parametrize("tilt", [0, 0.25])
def test_a_yard_stands_upright(tmp_path, read_options, frame, tilt):
    assert outline_in(frame, yard(), tmp_path, read_options, tilt=tilt).up_axis == frame


@pytest.mark.parametrize("frame", FRAMES)
def test_a_room_stands_upright_and_is_seen_from_within(tmp_path, read_options, frame):
    found = outline_in(frame, room(), tmp_path, read_options)
    assert found.up_axis == frame
    assert (np.abs(found.view_within.eye - (0, 0, 1.25)) < (2.5, 1.5, 1)).all()


def test_a_hollow_object_keeps_the_habit_and_is_seen_from_outside(tmp_path, read_options):
    found = outline_in("+Z", ball(), tmp_path, read_options)
    assert (found.up_axis, found.view_within) == ("-Y", None)


def test_the_files_statement_wins_over_the_splats(tmp_path, read_options):
    assert outline_in("-Y", yard(), tmp_path, read_options, ["comment Vertical Axis: z"]).up_axis == "+Z"


@pytest.mark.parametrize(
    ("name", "frames", "is_within"),
    [
        ("streamed/breig", FRAMES, True),
        ("streamed/playbot", FRAMES, False),
        ("rad/playbot.rad", FRAMES, False),
        ("single/v2-room-sh3.sog", ("-Y", "+Z"), True),
        ("single/v2-angel.sog", ("-Y", "+Y"), False),
        ("single/v1-cake-sh3", ("-Y",), False),
        ("flat/compressed/supersplat-biker.compressed.ply", ("-Y",), False),
    ],
)
def test_published_scenes(shared_data, read_options, name, frames, is_within):
    asset = open_asset(str(shared_data / name), read_options, lambda _: None)
    sample = sample_of(asset, lambda source: load(source, read_options), lambda _: None)
    for frame in frames:
        turn = (file_to_world(frame).T @ file_to_world("-Y"))[:3, :3].T
        found = outline_of(
            replace(sample, position=sample.position @ turn, normal=sample.normal @ turn), Upright()
        )
        assert (found.up_axis, found.view_within is not None) == (frame, is_within)
