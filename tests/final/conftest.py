import itertools
from functools import partial

import pytest

from tests.final import scans
from tests.support.pictures import load_picture


def pytest_itemcollected(item):
    item.add_marker("final")


@pytest.fixture(scope="session")
def scan_folder(tmp_path_factory):
    return tmp_path_factory.mktemp("scans")


@pytest.fixture(scope="session")
def card(scan_folder):
    from tests.final.stage import CARD_COLOR

    return scans.write_card(scan_folder / "card.sog", CARD_COLOR)


@pytest.fixture(scope="session")
def veil(scan_folder):
    return scans.write_veil(scan_folder / "veil.sog")


@pytest.fixture(scope="session")
def row(scan_folder):
    return scans.write_row(scan_folder / "row")


@pytest.fixture(scope="package")
def stage(gpu_context):
    """The shot builder, with the add-on registered in this process."""
    import bpy

    import splat_addon
    from tests.final import stage

    splat_addon.register()
    yield stage
    bpy.ops.wm.read_homefile(use_empty=True, load_ui=False)
    splat_addon.unregister()


@pytest.fixture
def picture(stage, tmp_path):
    """Renders the current scene, and gives its 8-bit display values."""
    numbers = itertools.count()

    def render(mode="RGB"):
        return load_picture(stage.render_to(tmp_path / f"{next(numbers)}.png"), mode)

    return render


@pytest.fixture
def both_cards(stage, card, picture):
    """Renders `build(scene, add_card)` with the card of splats, then with the mesh card."""

    def render(build, engine="CYCLES", mode="RGB", samples=16):
        pictures = []
        for add_card in (partial(stage.add_splats, card), stage.add_mesh_card):
            # Our own engine draws no meshes.
            chosen = "CYCLES" if engine == "SPLAT_STREAM" and pictures else engine
            build(stage.new_shot(chosen, samples=samples), add_card)
            pictures.append(picture(mode))
        return pictures

    return render
