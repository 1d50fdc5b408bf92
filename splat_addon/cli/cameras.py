"""Views from the options of `render`: as given, from a track, or framing the scene."""

import argparse
import itertools
import json
import math
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from ..core.arrays import Array
from ..core.errors import SplatError
from ..core.placement import file_to_world
from ..core.view import View, look_at
from ..survey.first_view import TOWARDS_CAMERA
from ..survey.outline import Outline
from .values import FOV_Y_RANGE, LARGEST_NUMBER

DEFAULT_FOV_Y = 50.0
_DEFAULT_NEAR = 0.2
_TRACK_LIMIT_BYTES = 16 << 20
# The robust bounds leave out the outermost splats, which need room too.
_FRAMED_SHARE = 0.88


def needs_outline(args: argparse.Namespace) -> bool:
    return not args.camera_track and (args.eye is None or (args.target is None and not args.equirect))


def still_view(args: argparse.Namespace, outline: Outline | None) -> View:
    """Whichever of the eye and the target is missing comes from the scene's outline."""
    eye, target, near = args.eye, args.target, _DEFAULT_NEAR
    fov_y = args.fov_y or DEFAULT_FOV_Y
    if outline and needs_outline(args):
        (low, high), within = outline.bounds, outline.view_within
        corners = np.array(list(itertools.product(*zip(low, high, strict=True))))
        corners = corners @ file_to_world(outline.up_axis)[:3, :3].T
        middle = corners.mean(axis=0)
        if args.equirect:
            eye = within.eye if within else middle
        elif within and eye is None and target is None and not args.ortho_height:
            eye, target = within
        elif eye is None:
            eye, target = _framing(args, corners, fov_y)
        else:
            target = middle
        if args.eye is None:
            # The usual near plane would cut away a scene a few centimetres across.
            near = min(near, max(float(np.linalg.norm(high - low)) / 100, 1e-9))
    if target is None:
        target = np.add(eye, (0, 1, 0))
    return _view(args, _pose(eye, target, args.camera_up), fov_y, near)


def track_views(args: argparse.Namespace) -> list[View]:
    """Every frame is checked here, before the first is drawn."""
    views = []
    for number, frame in enumerate(_read_frames(args.camera_track), 1):
        try:
            if not isinstance(frame, dict):
                raise SplatError("it is not an object")
            up = _vector(frame, "up") if "up" in frame else args.camera_up
            fov_y = frame.get("fov_y", args.fov_y or DEFAULT_FOV_Y)
            if not (_is_number(fov_y) and FOV_Y_RANGE[0] <= fov_y <= FOV_Y_RANGE[1]):
                raise SplatError(
                    '"fov_y" is not a number of degrees between {:g} and {:g}'.format(*FOV_Y_RANGE)
                )
            pose = _pose(_vector(frame, "eye"), _vector(frame, "target"), up)
        except SplatError as error:
            raise SplatError(f"{args.camera_track}: frame {number}: {error}") from None
        views.append(_view(args, pose, fov_y, _DEFAULT_NEAR))
    return views


def picture_size(args: argparse.Namespace) -> tuple[int, int]:
    return args.resolution or ((2048, 1024) if args.equirect else (960, 540))


def _view(args: argparse.Namespace, pose: Array, fov_y: float, default_near: float) -> View:
    near = default_near if args.near is None else args.near
    if args.ortho_height:
        return View.orthographic(pose, picture_size(args), args.ortho_height, near)
    if args.equirect:
        return View.equirectangular(pose, picture_size(args), near)
    return View.perspective(pose, picture_size(args), fov_y, near)


def _pose(eye: ArrayLike, target: ArrayLike, up: ArrayLike | None) -> Array:
    if up is None:
        # Looking straight down, +Y is up the picture, as in Blender's top view.
        up = (0, 0, 1) if (np.asarray(target) != np.asarray(eye))[:2].any() else (0, 1, 0)
    return look_at(eye, target, up)


def _framing(args: argparse.Namespace, corners: Array, fov_y: float) -> tuple[Array, Array]:
    """The nearest eye from which all corners show, and its target."""
    axes = _pose(TOWARDS_CAMERA, (0, 0, 0), args.camera_up)[:3, :3]
    target = corners.mean(axis=0) if args.target is None else np.array(args.target)
    local = (corners - target) @ axes
    width, height = picture_size(args)
    slope = math.tan(math.radians(fov_y) / 2) * _FRAMED_SHARE * np.array([width / height, 1])
    # How wide the view must be, in the target's plane, on each of its four sides.
    ahead, behind = ((sign * local[:, :2] + local[:, 2:] * slope).max(axis=0) for sign in (1, -1))
    # Perspective enlarges the near side, so the middle of the picture is not the middle of the box.
    shift = (ahead - behind) / 2 if args.target is None and not args.ortho_height else np.zeros(2)
    distance = max(float((np.maximum(ahead - shift, behind + shift) / slope).max()), 1e-6)
    target = target + axes[:, :2] @ shift
    return target + TOWARDS_CAMERA * distance, target


def _read_frames(path: Path) -> list[Any]:
    try:
        with path.open("rb") as file:
            data = file.read(_TRACK_LIMIT_BYTES + 1)
        if len(data) > _TRACK_LIMIT_BYTES:
            raise SplatError(f"{path}: a camera track may be at most {_TRACK_LIMIT_BYTES >> 20} MB")
        document = json.loads(data)
    except OSError as error:
        raise SplatError(f"{path}: cannot be read: {error.strerror}") from None
    except (ValueError, RecursionError) as error:
        raise SplatError(f"{path}: is not valid JSON: {error}") from None
    frames = document.get("frames") if isinstance(document, dict) else None
    if not isinstance(frames, list) or not frames:
        raise SplatError(f'{path}: a camera track needs a "frames" list with at least one frame')
    return frames


def _vector(frame: dict[str, Any], key: str) -> list[float]:
    value = frame.get(key)
    if not (isinstance(value, list) and len(value) == 3 and all(map(_is_number, value))):
        raise SplatError(f'"{key}" is not a list of three numbers')
    return value


def _is_number(value: Any) -> bool:
    return type(value) in (int, float) and abs(value) <= LARGEST_NUMBER
