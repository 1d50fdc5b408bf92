"""Describe a scene, and optionally verify every chunk of it."""

import argparse
import json
import sys
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from ..core.errors import SplatError
from .console import progress_bar


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("scene", metavar="SCENE", help="a file, a folder or an http(s) URL")
    parser.add_argument("--json", action="store_true", help="print one JSON object")
    parser.add_argument("--check", action="store_true", help="decode every chunk and list all problems")


def run(args: argparse.Namespace) -> int:
    from ..building.opening import outline
    from ..core.tile_tree import TileTree
    from ..streaming.tile_walk import splat_tiles
    from .session import opened, running_engine

    with running_engine(args.read_options) as engine:
        asset = opened(engine, args.scene, sys.maxsize)
    facts = {"name": asset.name, "format": asset.format, "chunks": len(asset.chunks), **asset.layout.facts}
    facts["up_axis"], facts["warnings"] = None, list(asset.warnings)
    if isinstance(asset.layout, TileTree):
        facts["chunks"], facts["anchor"] = None, asset.anchor and vars(asset.anchor)
    # A broken chunk must not keep the rest from being told. --check names it.
    with suppress(SplatError):
        facts["up_axis"] = outline(asset, args.read_options, None, False, lambda _: None).up_axis
    sky = asset.environment
    facts["environment"] = sky and {
        "name": asset.chunks[sky.chunk].name,
        "splats": sky.count,
        "named": sky.named,
    }
    if args.check:
        facts["problems"], numbers = [], list(range(len(asset.chunks)))
        if isinstance(asset.layout, TileTree):
            numbers = list(splat_tiles(asset, args.read_options, problems=facts["problems"]))
            facts["chunks"] = len(numbers)
        with progress_bar("Checking", len(numbers)) as show:
            for done, number in enumerate(numbers, 1):
                facts["problems"] += asset.chunks[number].problems(args.read_options)
                show(done)
    print(json.dumps(facts, indent=2) if args.json else _as_text(facts))
    if problems := len(facts.get("problems", ())):
        raise SplatError(f"{asset.name}: the check found {problems:,} problem{'s' * (problems > 1)}")
    return 0


def _as_text(facts: dict[str, Any]) -> str:
    return "\n".join([facts["name"], *(f"  {label:<13}{value}" for label, value in _lines(facts))])


def _lines(facts: dict[str, Any]) -> Iterator[tuple[str, str]]:
    yield "format", facts["format"]
    yield "chunks", "counted by --check" if facts["chunks"] is None else f"{facts['chunks']:,}"
    if anchor := facts.get("anchor"):
        yield (
            "anchor",
            "latitude {latitude:.9f}, longitude {longitude:.9f}, height {height:.4f} m".format(**anchor),
        )
    if "rows" in facts:
        yield "rows", f"{facts['rows']:,} in one hierarchy, {facts['chunk_rows']:,} to a chunk"
    elif "splats" in facts:
        yield "splats", f"{facts['splats']:,} at full detail"
        yield "leaves", f"{facts['leaves']:,}"
        yield "levels", str(facts["levels"])
    if facts.get("levels", 0) > 1:
        for level, splats in enumerate(facts["splats_per_level"]):
            yield f"  level {level}", f"{splats:,}"
        yield "errors", "stored" if facts["lod_errors"] else f"none: {facts['lod_errors_problem']}"
    if bounds := facts.get("bounds"):
        low, high = (", ".join(f"{value:.6g}" for value in bounds[end]) for end in ("min", "max"))
        yield "bounds", f"({low}) to ({high})"
    if facts["up_axis"]:
        yield "up axis", facts["up_axis"]
    if environment := facts["environment"]:
        note = "" if environment["named"] else ", in a file that the manifest does not name"
        yield "environment", f"{environment['splats']:,} splats{note}"
    for warning in facts["warnings"]:
        yield "warning", warning
    if facts.get("problems") == []:
        yield "check", "every chunk is sound"
    for problem in facts.get("problems", ()):
        yield "problem", problem
