"""When a cached copy of a remote file will do, and what to ask the server when it will not.

Each opening of a scene is a *visit*. A process revalidates a file once per visit, and then trusts its copy.
"""

import hashlib
import io
import re
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from typing import IO

from ...errors import SplatError
from .. import limits
from ..scene import Access
from . import address, copies
from .base import MissingFile
from .copies import Copy, Record

HEAD_BYTES = 64 << 10
_IN_MEMORY_BYTES = 4 * limits.MB
# With a copy to fall back on, an unreachable server gets few attempts, and is then left alone a while.
_ATTEMPTS_WITH_A_COPY = 2
_OUTAGE_SECONDS = 30
_REMEMBERED = 100_000
_DENIALS = {
    401: "the server wants credentials (HTTP 401)",
    403: "the server refused it (HTTP 403); a signed link may have expired, or cover only one file",
    404: "the server has no such file (HTTP 404)",
    410: "the server no longer has this file (HTTP 410)",
}

type _Span = tuple[int, int]  # start, length

# By visit and key: the version that the server confirmed, and the URL that answered.
_confirmed: dict[tuple[str, str], tuple[str, str]] = {}
# By visit and origin: when the server last could not be reached.
_outages: dict[tuple[str, str], float] = {}


@dataclass(frozen=True)
class Remote:
    """One remote file during one visit."""

    # Later ones are tried only where the earlier ones are denied.
    urls: tuple[str, ...] = field(repr=False)
    name: str
    key: str = field(repr=False)
    visit: str
    # Whether it is worth fetching by ranges. Its first request is then for HEAD_BYTES alone.
    in_parts: bool


def answering_url(remote: Remote) -> str:
    """Where redirects led, if this process has asked."""
    return _confirmed.get((remote.visit, remote.key), ("", remote.urls[0]))[1]


@contextmanager
def current(remote: Remote, access: Access, limit: int, whole: bool = False) -> Iterator[Copy]:
    """An up-to-date copy of the file: all of it if `whole`, and otherwise at least its start."""
    with _storage_errors(remote):
        with copies.find(access.cache, remote.key) as cached:
            if cached and whole and cached.record.held < cached.record.size:
                cached = None
            span = (0, HEAD_BYTES) if remote.in_parts and not whole else None
            if cached is None:
                fresh = _download(remote, access, None, span, limit)
            elif newer := _newer(remote, access, cached.record, span, limit):
                fresh = newer
            else:
                yield _granted(remote, cached)
                return
        # The old entry is closed by now: Windows cannot replace an open file.
        with copies.keep(access.cache, remote.key, fresh) as copy:
            yield _granted(remote, copy)


def part(remote: Remote, access: Access, start: int, length: int, limit: int) -> bytes:
    with current(remote, access, limit) as copy:
        known = copy.record
        length = min(length, known.size - start)
        if length <= 0 or start + length <= known.held:
            return copy.read(start, max(length, 0))
    with _storage_errors(remote):
        return _later_part(remote, access, known, start, length, limit)


@contextmanager
def _storage_errors(remote: Remote) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise SplatError(f"{remote.name}: the download cannot be stored ({error.strerror})") from None


def _later_part(remote: Remote, access: Access, known: Record, start: int, length: int, limit: int) -> bytes:
    key = f"{remote.key} {known.version} {start} {length}"
    with copies.find(access.cache, key) as cached:
        if cached:
            return cached.read(0, length)
    fresh = _download(remote, access, None, (start, length), limit)
    record = _granted(remote, fresh).record
    if (_validator(record), record.size) != (_validator(known), known.size):
        fresh.file.close()
        raise SplatError(f"{remote.name}: it changed on the server while it was read; open it again")
    if record.held == record.size:
        key = remote.key
    else:
        start = 0
    with copies.keep(access.cache, key, Copy(replace(record, version=known.version), fresh.file)) as copy:
        return copy.read(start, length)


def _granted(remote: Remote, copy: Copy) -> Copy:
    if copy.record.status != 200:
        raise MissingFile(f"{remote.name}: {_DENIALS[copy.record.status]}")
    return copy


def _newer(remote: Remote, access: Access, known: Record, span: _Span | None, limit: int) -> Copy | None:
    """A new download, or None when the copy that `known` describes will do."""
    server = (remote.visit, address.origin(remote.urls[0]))
    confirmed = _confirmed.get((remote.visit, remote.key), ("", ""))[0]
    if known.status == 200 and (known.visit == remote.visit or known.version == confirmed):
        return None
    if not access.online or time.monotonic() < _outages.get(server, 0):
        return None

    from .transport import Unreachable

    try:
        fresh = _download(remote, access, known, span, limit)
    except Unreachable:
        if known.status != 200 and known.visit == remote.visit:
            raise
        _outages[server] = time.monotonic() + _OUTAGE_SECONDS
        return None
    if fresh.record.status == 304:
        return None
    # An expired signature must not cost the copy, which a renewed one can use again.
    return _granted(remote, fresh) if known.status == 200 and fresh.record.status in (401, 403) else fresh


def _download(remote: Remote, access: Access, known: Record | None, span: _Span | None, limit: int) -> Copy:
    """The bytes of `span`, or the whole file if the server will only send that."""
    if not access.online:
        raise SplatError(f"{remote.name}: it is not in the cache, and online access is turned off")
    # requests takes longer to import than all the rest, and most scenes are local.
    from . import transport

    # Ranges count the bytes as stored, and compression changes a file's ETag.
    headers = {"Accept-Encoding": "identity" if remote.in_parts else "gzip"}
    if span:
        headers["Range"] = f"bytes={span[0]}-{sum(span) - 1}"
    if known and known.etag:
        headers["If-None-Match"] = known.etag
    elif known and known.modified:
        headers["If-Modified-Since"] = known.modified
    attempts = _ATTEMPTS_WITH_A_COPY if known else transport.ATTEMPTS

    body = tempfile.SpooledTemporaryFile(_IN_MEMORY_BYTES)  # noqa: SIM115 - the Copy owns it
    try:
        for url in remote.urls:
            reply = transport.get(url, remote.name, headers, body, limit, attempts)
            if reply.status not in _DENIALS:
                break
        size = body.tell()
        if span and reply.status in (206, 416):
            size = _size_if_as_asked(reply.headers.get("Content-Range", ""), span, body.tell())
            if not size:
                body.close()
                return _download(remote, access, known, None, limit)
        elif reply.status in _DENIALS or (known and reply.status == 304):
            body.close()
            if known and reply.status == 304:
                _confirm(remote, known.version, reply.url)
            return Copy(Record(reply.status, remote.visit), io.BytesIO())
        elif reply.status != 200:
            raise SplatError(f"{remote.name}: the server answered HTTP {reply.status}")
    except BaseException:
        body.close()
        raise
    etag, modified = reply.headers.get("ETag", ""), reply.headers.get("Last-Modified", "")
    record = Record(200, remote.visit, "", etag, modified, size, held=body.tell())
    record = replace(record, version=_version(remote, record, body))
    if not span or span[0] == 0:
        _confirm(remote, record.version, reply.url)
    return Copy(record, body)


def _size_if_as_asked(content_range: str, span: _Span, received: int) -> int:
    """The file's size, or 0 unless the reply is exactly the range that was asked for."""
    match = re.fullmatch(r"bytes (\d{1,18})-\d+/(\d{1,18})", content_range.strip())
    if not match or int(match[1]) != span[0] or received != min(span[1], int(match[2]) - span[0]):
        return 0
    return int(match[2])


def _validator(record: Record) -> str:
    return record.etag.removeprefix("W/") or record.modified


def _version(remote: Remote, record: Record, body: IO[bytes]) -> str:
    if remote.in_parts and _validator(record):
        return hashlib.sha256(repr((remote.key, _validator(record), record.size)).encode()).hexdigest()
    if record.held < record.size:
        # Nothing tells this file from its next edition, so its parts serve one visit only.
        return hashlib.sha256(repr((remote.key, remote.visit)).encode()).hexdigest()
    body.seek(0)
    digest = hashlib.sha256()
    while block := body.read(limits.MB):
        digest.update(block)
    return digest.hexdigest()


def _confirm(remote: Remote, version: str, url: str) -> None:
    if len(_confirmed) >= _REMEMBERED:
        _confirmed.clear()
    _confirmed[remote.visit, remote.key] = (version, url)
