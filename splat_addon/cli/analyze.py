"""Measure the error of every level of a scene, so that viewports choose well from the start."""

import argparse

from . import values
from .progress import Bar
from .session import running_engine, start_gpu


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("scene", metavar="SCENE", help="a file, a folder or an http(s) URL")
    parser.add_argument("--vram-budget", type=values.megabytes, metavar="MB", help="default: automatic")


def run(args: argparse.Namespace) -> int:
    with running_engine(args) as engine:
        scene = engine.open(args.scene)
        start_gpu(scene.name)
        total = 0
        with Bar("Analyzing") as bar:
            for done, total in engine.analyze(scene):
                bar.update(done, total)
    print(f"{scene.name}: {'analyzed' if total else 'there are no levels to compare'}")
    return 0
