"""The one error type that users see, and text from a file made safe to show in it."""

import json
import re
import unicodedata
from collections.abc import Iterator
from contextlib import contextmanager

_UNSAFE_CATEGORIES = {"Cc", "Cf", "Cs", "Zl", "Zp"}
_QUOTED_CHARACTERS = 80


class SplatError(Exception):
    """A fault that a user can act on. Its text is one line: the file, if any, then the cause."""


def printable(text: str) -> str:
    """One line with no control characters, so that it cannot steer a terminal."""
    if text.isprintable():
        return text
    return "".join("?" if unicodedata.category(c) in _UNSAFE_CATEGORIES else c for c in text)


def without_secrets(text: str) -> str:
    """For text that others wrote: it masks what may be a URL's credentials, query or signed path segment."""
    text = re.sub(r"(?<=://)[^/\s]*(?=@)|(?<=\?)\S+", "...", text)
    return re.sub(r"(/[^/\s=]*=)[^/\s]+", r"\1...", text)


def quoted(value: object) -> str:
    """A JSON value, short enough for a message."""
    if isinstance(value, list):
        return "a list"
    if not isinstance(value, str | int | float | None):
        return "an object"
    text = printable(json.dumps(value, ensure_ascii=False))
    return text if len(text) <= _QUOTED_CHARACTERS else text[:_QUOTED_CHARACTERS] + "..."


class Undelivered(SplatError):
    """A file's bytes could not be had, so nothing is known of their content."""


class NotSplats(SplatError):
    """A sound file of a mesh or points, which Blender's own importer can open."""


class Misplaced(SplatError):
    """A hierarchy and a chunk disagree on where splats lie."""


def changed(name: str) -> Undelivered:
    return Undelivered(f"{name}: it changed after the scene was opened; reload the scene, or start again")


@contextmanager
def enough_memory(name: str, purpose: str = "decode") -> Iterator[None]:
    try:
        yield
    except MemoryError:
        raise SplatError(f"{name}: there is not enough memory to {purpose} it") from None
