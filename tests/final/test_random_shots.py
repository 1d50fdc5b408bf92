"""Seeded random shots, each against the same shot with no scan, and with a glowing mesh in its place.

SPLAT_STREAM_SHOTS=100 runs that many for each engine.
"""

import os
import random
import re
from functools import partial

import numpy as np
import pytest

from tests.final.checks import blurred, read_passes

pytestmark = pytest.mark.gpu

COUNTS = {"CYCLES": 10, "BLENDER_WORKBENCH": 4, "BLENDER_EEVEE": 1}
SHOTS = [
    (e, seed)
    for e, count in COUNTS.items()
    for seed in range(int(os.environ.get("SPLAT_STREAM_SHOTS", count)))
]
# Each of these has shown a fault: a seam under blur, a pane between two scans, two eyes' impostors in one
# plane, and an instancer that is a holdout.
SHOTS += [
    shot
    for shot in (("CYCLES", 114), ("CYCLES", 109), ("CYCLES", 117), ("BLENDER_EEVEE", 23))
    if shot not in SHOTS
]
WAYS = (
    "plain",
    "plain",
    "plain",
    "instanced",
    "linked",
    "particles",
    "collection",
    "instance",
    "geometry",
    "realized",
)
SWITCHES = (
    "",
    "",
    "",
    "",
    "visible_camera",
    "visible_transmission",
    "is_holdout",
    "holdout",
    "indirect_only",
    "exclude",
)
PROPS = ("lit_cube", "lit_cube", "holdout_cube", "pane", "blended_pane", "glass", "fog", "drawing")
CAMERAS = ("plain", "plain", "plain", "orthographic", "fisheye", "stereo", "defocus", "motion")


def build(stage, engine, seed, add_card, folder, is_bare=False):
    """Returns the render operator's options, and what is in the shot. A bare one has only its cards."""
    import bpy

    from tests.final import props

    dice = random.Random(f"{engine} {seed}")
    scene = stage.new_shot(engine, [dice.random() for _ in range(3)], 8 if "EEVEE" in engine else 24)
    render, layer, words = scene.render, scene.view_layers[0], []
    render.film_transparent = dice.random() < 0.3 or is_bare
    scene.splat_stream_render.color_mode = dice.choice(("CAPTURED", "LINEAR"))
    scene.splat_stream_render.blur_samples = 12
    stage.link(bpy.data.objects.new("Sun", bpy.data.lights.new("Sun", "SUN"))).rotation_euler = (1, 0, 0.5)
    if dice.random() < 0.3:
        layer = scene.view_layers.new("Second")

    def anywhere(size):
        place = (dice.uniform(-0.8, 0.8), dice.uniform(-1.2, 1.2), dice.uniform(-0.4, 0.4))
        return {
            "location": place,
            "rotation_euler": [dice.uniform(-0.6, 0.6) for _ in range(3)],
            "scale": [size] * 3,
        }

    for name in dice.choices(PROPS, k=dice.randrange(4)):
        getattr(props, name)(**anywhere(dice.uniform(0.5, 0.9))).hide_render = is_bare
        words.append(name)
    camera, data = dice.choice(CAMERAS), scene.camera.data
    for number in range(dice.choice((1, 1, 2))):
        way, switch, transform = dice.choice(WAYS), dice.choice(SWITCHES), anywhere(dice.uniform(0.5, 0.8))
        words += [way, switch]
        if not add_card:
            continue
        owner = card = add_card()
        points = [(-0.7, 0, 0), (0.7, 0.5, 0)]
        if way == "instanced":
            owner = props.collection_instance(card)
        elif way == "linked":
            owner = props.linked_instance(card, folder / f"library{number}.blend")
        elif way == "particles":
            owner = props.particles(card, points)
        elif way != "plain":
            owner = props.scattered(card, points, way)
        stage.placed(owner, transform).color = (*stage.linear(stage.CARD_COLOR), 1)
        stage.lights_nothing(owner)
        home = props.into_collection(owner)
        if switch and not (is_bare and "holdout" in switch):
            target = owner if hasattr(owner, switch) else layer.layer_collection.children[home.name]
            setattr(target, switch, not switch.startswith("visible"))
        if camera == "motion":
            stage.keyframe(
                owner,
                "location",
                {0: np.add(owner.location, (-0.3, 0, 0)), 2: np.add(owner.location, (0.3, 0, 0))},
            )

    if camera == "orthographic":
        data.type, data.ortho_scale = "ORTHO", 4.5
    elif camera == "fisheye" and engine == "CYCLES":
        data.type, data.fisheye_lens, data.panorama_type = (
            "PANO",
            40,
            dice.choice(("FISHEYE_EQUIDISTANT", "FISHEYE_EQUISOLID")),
        )
        data.fisheye_fov = 1.0
    elif camera == "stereo":
        render.use_multiview, data.stereo.interocular_distance, data.stereo.convergence_distance = (
            True,
            0.5,
            5,
        )
        data.stereo.convergence_mode = dice.choice(("OFFAXIS", "PARALLEL", "TOE"))
        data.stereo.pivot = dice.choice(("LEFT", "RIGHT", "CENTER"))
    data.dof.use_dof, data.dof.focus_distance, data.dof.aperture_fstop = camera == "defocus", 5, 0.2
    render.use_motion_blur = camera == "motion"

    is_layered = dice.random() < 0.35 and "WORKBENCH" not in engine
    if is_layered:
        render.image_settings.media_type = "MULTI_LAYER_IMAGE"
        layer.use_pass_z = layer.use_pass_normal = layer.use_pass_mist = layer.use_pass_position = True
    else:
        render.image_settings.file_format, render.image_settings.color_mode = "OPEN_EXR", "RGBA"
    render.image_settings.color_depth = "32"
    options = {"layer": layer.name} if dice.random() < 0.4 else {}
    # Without a window, Blender itself may show the first layer whichever is asked for.
    scene.view_layers[0].use = not (options and len(scene.view_layers) > 1)
    return options, [*filter(None, words), camera, *["layered"] * is_layered, *options.values()]


@pytest.mark.parametrize(("engine", "seed"), SHOTS)
def test_a_scan_changes_only_what_a_glowing_mesh_would(stage, card, tmp_path, capfd, engine, seed):
    renders = {}
    for kind, add_card in {
        "none": None,
        "mesh": stage.add_unlit_card,
        "bare": stage.add_unlit_card,
        "scan": partial(stage.add_splats, card),
    }.items():
        (folder := tmp_path / kind).mkdir()
        options, words = build(stage, engine, seed, add_card, folder, kind == "bare")
        stage.render_to(folder / "frame", **options)
        files = sorted(folder.glob("*.exr"))
        renders[kind] = {
            f"{path.stem}/{name}": each for path in files for name, each in read_passes(path).items()
        }
    none, mesh, bare, scan = renders.values()
    if "WORKBENCH" in engine and {"pane", "blended_pane", "drawing"} & set(words) and not scan:
        assert re.search(
            "Workbench cannot show splats through it|among Grease Pencil", capfd.readouterr().err
        )
        return
    assert none.keys() <= scan.keys(), (words, capfd.readouterr().err)

    # A mesh that is a holdout is in no data pass. The translucent rim of a scan that is one may be.
    if {"is_holdout", "holdout"} & set(words):
        none = {name: pixels for name, pixels in none.items() if name[-1] in "RGBA"}

    # Rule 1, a few pixels away from the card. The eyes of a stereo frame each have their own place for it.
    for stem in {name.partition("/")[0] for name in none}:
        names = [name for name in none if name.startswith(f"{stem}/")]
        is_changed = np.any([np.abs(mesh[name] - none[name]) > 1e-4 for name in names], axis=0)
        # Where a mesh is just hidden, or black on black, a scan's softer outline may still show.
        is_changed |= np.any([bare[name] > 0 for name in names if name[-1] == "A"], axis=0)
        is_apart = blurred(is_changed, 5) == 0
        for name in names:
            # A stray sample may find the card's faint rim through glass, and Workbench's depth has only one.
            strays = 6 * ("glass" in words or "WORKBENCH" in engine)
            assert (~np.isclose(scan[name], none[name], 1e-3, 2e-3))[is_apart].sum() <= strays, (name, words)

    # Rule 2. The outline of a card of splats is softer than a mesh's.
    for name in none:
        if name[-1] in "RGBA":
            error = np.abs(blurred(scan[name].clip(0, 1) - mesh[name].clip(0, 1), 1))
            assert (error > 0.15).mean() < 0.005, (name, words)
            assert error.mean() < 0.008, (name, words)
        elif name.endswith("Depth.Z"):
            assert (blurred(np.abs(scan[name] - mesh[name]) > 0.05, 1) > 0.7).mean() < 0.01, (name, words)
