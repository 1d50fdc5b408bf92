"""Test this machine's GPU, workers and cache, and print a report for a bug report."""

import argparse
from functools import partial

from .session import start_gpu


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--no-timings", action="store_true", help="leave out the viewport timings")


def run(args: argparse.Namespace) -> int:
    from ..doctor.report import Examination

    examination = Examination(
        args.read_options, partial(start_gpu, "the test scene", args.read_options), not args.no_timings
    )
    for line in examination.lines():
        print(line, flush=True)
    print(examination.verdict(), flush=True)
    return int(examination.failures > 0)
