import argparse
import importlib
import os
import sys
import tempfile

BENCHMARKS = {
    "quality": "PSNR against the splat budget for each allocator, and flicker over an orbit",
    "speed": "our times beside those of other software",
    "building": "levels built from flat files: their pictures, time and memory",
    "editing": "the cost of edits to a frame, and the time, size and memory of exports",
    "integration": "meshes in a scan against the truth, and the time, memory and fit of surfaces",
    "tiles": "garden as 3D Tiles, and the first picture of a thousand and of a million tiles",
    "streaming": "memory over a long flight, a huge scene in a small budget, and huge manifests",
}


def main() -> int:
    parser = argparse.ArgumentParser(prog="./run bench")
    parser.add_argument(
        "name", choices=BENCHMARKS, help="; ".join(f"{k}: {v}" for k, v in BENCHMARKS.items())
    )
    parser.add_argument("rows", nargs="*", help="only these parts of it")
    args = parser.parse_args()
    parts = importlib.import_module(f"benchmarks.{args.name}").PARTS
    if unknown := set(args.rows) - set(parts):
        parser.error(f"{args.name} has no part {min(unknown)!r}; it has {', '.join(parts)}")
    from .common import Unavailable

    for name in args.rows or parts:
        print(f"\n## {name}", flush=True)
        # Every part starts from a cold cache, and leaves the user's own alone.
        with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as cache:
            os.environ["SPLAT_STREAM_CACHE"] = cache
            try:
                parts[name]()
            except Unavailable as reason:
                print(f"skipped: {reason}")
    return 0


if __name__ == "__main__":
    sys.exit(main())
