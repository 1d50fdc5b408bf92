"""The interface that every kind of file offers, and the rule for names that one file gives another."""

import hashlib
import posixpath
import re
import unicodedata
import uuid
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from typing import Protocol
from urllib.parse import unquote

from ..core import limits
from ..core.asset import ReadOptions
from ..core.errors import SplatError, Undelivered, quoted

type RangeReader = Callable[[int, int], bytes]

_DRIVE_OR_SCHEME = re.compile(r"[A-Za-z]:|[A-Za-z][A-Za-z0-9+.-]*:/")


class MissingFile(Undelivered):
    """The file does not exist."""


class Source(Protocol):
    """One file. It is small to pickle, and its methods raise only SplatError."""

    def __hash__(self) -> int: ...

    @property
    def name(self) -> str:
        """Safe to show: it holds no credentials and no control characters."""

    @property
    def is_remote(self) -> bool: ...

    @property
    def local_path(self) -> str:
        """Of the file on disk that holds it; empty for a remote one."""

    def sibling(self, relative: str) -> "Source":
        """A file that this one names, in its folder or below; any other name is refused. Does no I/O."""

    def linked(self, uri: str) -> "Source":
        """As `sibling`, for a URI. That may climb within the scene's top folder or origin."""

    def fingerprint(self, options: ReadOptions) -> str:
        """Text that identifies the file and changes with it."""

    def size(self, options: ReadOptions) -> int: ...

    def read(self, options: ReadOptions, limit: int) -> bytes:
        """The whole file, refused if it has more than `limit` bytes."""

    def read_range(self, options: ReadOptions, start: int, length: int) -> bytes:
        """`length` bytes from `start`, or fewer where the file ends. The caller bounds `length`."""


def linked_name(owner: str, folder: str, uri: str) -> str:
    """The path of what `uri` names from `folder`, both within the scene's top folder."""
    return contained_name(owner, unquote(re.split("[?#]", uri)[0]), folder)


def contained_name(owner: str, relative: str, start: str = "") -> str:
    """`relative`, from `start`, with forward slashes and no dot segments. It must stay in the folder."""
    plain = relative.replace("\\", "/")
    path = posixpath.normpath(posixpath.join(start, plain))
    if _DRIVE_OR_SCHEME.match(plain) or _DRIVE_OR_SCHEME.match(path) or path.split("/")[0] in ("", ".."):
        # A URL's query and user name may be secrets.
        shown = re.sub(r"//[^/]*@", "//", relative.partition("?")[0][: limits.NAME_CHARACTERS])
        raise SplatError(f"{owner}: it names {quoted(shown)}, which is outside its own folder")
    if path == "." or len(path) > limits.NAME_CHARACTERS or re.search("[\0\ud800-\udfff]", path):
        raise SplatError(f"{owner}: it names {quoted(relative.partition('?')[0])}, which is not a file name")
    return path


def folded(name: str) -> str:
    """The same text for names that Windows and macOS take for the same file."""
    return unicodedata.normalize("NFC", name).casefold()


def too_large(name: str, limit: int, what: str = "the file") -> SplatError:
    return SplatError(f"{name}: {what} is larger than the limit of {limit / limits.MB:g} MB")


def afresh(options: ReadOptions) -> ReadOptions:
    return replace(options, refetch=uuid.uuid4().hex)


def with_refetch[T](is_remote: bool, read: Callable[[ReadOptions], T], options: ReadOptions) -> T:
    """`read`; and if it refuses what was downloaded, now or earlier, `read` again with new downloads."""
    try:
        return read(options)
    except SplatError as error:
        if is_remote and options.online and not options.refetch and not isinstance(error, Undelivered):
            with suppress(Undelivered):
                return read(afresh(options))
        raise


def digest(*parts: object) -> str:
    """A fingerprint of plain values, which shows none of them."""
    return hashlib.sha256(ascii(parts).encode()).hexdigest()
