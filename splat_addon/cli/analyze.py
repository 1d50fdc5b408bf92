"""Measure the error of every level of a scene, so that viewports choose well from the start."""

import argparse

from .progress import Bar
from .session import running_engine


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("scene", metavar="SCENE", help="a file, a folder or an http(s) URL")


def run(args: argparse.Namespace) -> int:
    with running_engine(args.access) as engine:
        scene = engine.open(args.scene)
        total = 0
        with Bar("Analyzing") as bar:
            for done, total in engine.analyze(scene):
                bar.update(done, total)
    print(f"{scene.name}: {'analyzed' if total else 'there are no levels to compare'}")
    return 0
