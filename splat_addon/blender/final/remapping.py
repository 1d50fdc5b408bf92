"""Finds scenes on a machine whose folders differ from those of the one that saved the .blend.

SPLAT_STREAM_PATH_MAP holds rules such as `S:\\scans=>/mnt/scans;/Volumes/scans=>/mnt/scans`.
"""

import os

import bpy

from ...errors import SplatError

VARIABLE = "SPLAT_STREAM_PATH_MAP"


def remap(location: str) -> str:
    """`location` under the rule with the longest matching folder; unchanged when none matches."""
    plain = location.replace("\\", "/")
    for old, new in sorted(_rules(), key=lambda rule: -len(rule[0])):
        head, rest = plain[: len(old)], plain[len(old) :]
        # Windows paths ignore case, wherever they are read.
        is_windows = old[1:2] == ":" or old.startswith("//")
        if (head.lower() == old.lower() if is_windows else head == old) and rest[:1] in ("", "/"):
            return new + rest
    return location


def _rules() -> list[tuple[str, str]]:
    rules: list[tuple[str, str]] = []
    for text in filter(str.strip, os.environ.get(VARIABLE, "").split(";")):
        old, _, new = (part.strip() for part in text.partition("=>"))
        if not old or not new:
            raise SplatError(f"{VARIABLE}: rule {len(rules) + 1} is not of the form OLD=>NEW")
        if old.startswith("//"):
            old = os.path.abspath(bpy.path.abspath(old.replace("\\", "/")))
        rules.append((old.replace("\\", "/").rstrip("/"), new.rstrip("/\\")))
    return rules
