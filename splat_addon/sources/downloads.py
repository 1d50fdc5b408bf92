"""When a cached copy of a remote file will do, and what to ask the server when it will not.

Each opening of a scene has an `open_id`. A process revalidates a file once per opening, then trusts its copy.
A recheck or a refetch is a further *occasion* within the opening, on which it asks again.
"""

import hashlib
import io
import re
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field, replace
from typing import IO, TYPE_CHECKING

from ..core import limits
from ..core.asset import ReadOptions
from ..core.errors import SplatError, Undelivered, changed
from . import address, http_cache
from .base import MissingFile, afresh, digest, too_large
from .dates import ServerTime, is_settled
from .http_cache import Damaged, Download, Record

if TYPE_CHECKING:
    from .transport import Reply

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


@dataclass(frozen=True)
class Answer:
    url: str = field(repr=False)  # where redirects led
    version: str = ""
    occasion: str = ""
    moment: ServerTime = ServerTime()


# By opening and key: what the server last confirmed.
_confirmed: dict[tuple[str, str], Answer] = {}
# By opening and origin: when the server last could not be reached.
_outages: dict[tuple[str, str], float] = {}


@dataclass(frozen=True)
class Remote:
    """One remote file during one opening."""

    # Later ones are tried only where the earlier ones are denied.
    urls: tuple[str, ...] = field(repr=False)
    name: str
    key: str = field(repr=False)
    open_id: str
    # Whether it is worth fetching by ranges. Its first request is then for HEAD_BYTES alone.
    in_parts: bool
    opened: ServerTime

    def occasion(self, options: ReadOptions) -> str:
        """What holds on one occasion also holds on those that are a prefix of it."""
        return self.open_id + options.recheck + options.refetch


def last_answer(remote: Remote) -> Answer:
    return _confirmed.get((remote.open_id, remote.key), Answer(remote.urls[0]))


@contextmanager
def current(remote: Remote, options: ReadOptions, limit: int, whole: bool = False) -> Iterator[Download]:
    """An up-to-date copy of the file: all of it if `whole`, and otherwise at least its start."""
    with _storage_errors(remote):
        with _find(remote, options, remote.key) as cached:
            span = (0, HEAD_BYTES) if remote.in_parts and not whole else None
            if cached is None:
                fresh = _download(remote, options, None, span, limit)
            elif whole and cached.record.held < cached.record.size:
                fresh = _completed(remote, cached.record, _download(remote, options, None, None, limit))
            elif newer := _newer(remote, options, cached.record, span, limit):
                fresh = newer
            else:
                yield _granted(remote, cached)
                return
        # The old entry is closed by now: Windows cannot replace an open file.
        with http_cache.keep(options.cache, remote.key, fresh) as copy:
            yield _granted(remote, copy)


def whole(remote: Remote, options: ReadOptions, limit: int) -> bytes:
    def read(options: ReadOptions) -> bytes:
        with current(remote, options, limit, whole=True) as copy:
            if copy.record.size > limit:
                raise too_large(remote.name, limit)
            return copy.read(0, copy.record.size)

    return _undamaged(remote, read, options)


def part(remote: Remote, options: ReadOptions, start: int, length: int, limit: int) -> bytes:
    def read(options: ReadOptions) -> bytes:
        with current(remote, options, limit) as copy:
            known = copy.record
            present = min(length, known.size - start)
            if present <= 0 or start + present <= known.held:
                return copy.read(start, max(present, 0))
        with _storage_errors(remote):
            return _later_part(remote, options, known, start, present, limit)

    return _undamaged(remote, read, options)


def _undamaged(remote: Remote, read: Callable[[ReadOptions], bytes], options: ReadOptions) -> bytes:
    with suppress(Damaged):
        return read(options)
    if options.online:
        with suppress(Damaged):
            return read(afresh(options))
    raise Undelivered(f"{remote.name}: its copy in the cache is damaged, and cannot be downloaded again")


@contextmanager
def _find(remote: Remote, options: ReadOptions, key: str) -> Iterator[Download | None]:
    with http_cache.find(options.cache, key) as copy:
        is_refused = copy and options.refetch and copy.record.occasion != remote.occasion(options)
        yield None if is_refused else copy


@contextmanager
def _storage_errors(remote: Remote) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise Undelivered(f"{remote.name}: the download cannot be stored ({error.strerror})") from None


def _completed(remote: Remote, head: Record, fresh: Download) -> Download:
    """All of a file keeps the version that its start had, unless they disagree."""
    is_same = _version(remote, replace(fresh.record, held=head.held), fresh.file) == head.version
    return Download(replace(fresh.record, version=head.version), fresh.file) if is_same else fresh


def _later_part(
    remote: Remote, options: ReadOptions, known: Record, start: int, length: int, limit: int
) -> bytes:
    key = f"{remote.key} {known.version} {start} {length}"
    with _find(remote, options, key) as cached:
        if cached:
            return cached.read(0, length)
    fresh = _download(remote, options, None, (start, length), limit)
    record = _granted(remote, fresh).record
    if (_validator(record), record.size) != (_validator(known), known.size):
        fresh.file.close()
        raise SplatError(f"{remote.name}: it changed on the server while it was read; open it again")
    if record.held == record.size:
        key = remote.key
    else:
        start = 0
    with http_cache.keep(
        options.cache, key, Download(replace(record, version=known.version), fresh.file)
    ) as copy:
        return copy.read(start, length)


def _granted(remote: Remote, copy: Download) -> Download:
    if copy.record.status != 200:
        raise MissingFile(f"{remote.name}: {_DENIALS[copy.record.status]}")
    return copy


def _newer(
    remote: Remote, options: ReadOptions, known: Record, span: _Span | None, limit: int
) -> Download | None:
    """A new download, or None when the copy that `known` describes will do."""
    server = (remote.open_id, address.origin(remote.urls[0]))
    answer = last_answer(remote)
    occasions = [known.occasion, answer.occasion if answer.version == known.version else ""]
    if known.status == 200 and any(each.startswith(remote.occasion(options)) for each in occasions):
        return None
    if not options.online or time.monotonic() < _outages.get(server, 0):
        return None

    from .transport import Unreachable

    try:
        fresh = _download(remote, options, known, span, limit)
    except Unreachable:
        if known.status != 200 and known.occasion.startswith(remote.open_id):
            raise
        _outages[server] = time.monotonic() + _OUTAGE_SECONDS
        return None
    if fresh.record.status == 304:
        return None
    # An expired signature must not cost the copy, which a renewed one can use again.
    return _granted(remote, fresh) if known.status == 200 and fresh.record.status in (401, 403) else fresh


def _download(
    remote: Remote, options: ReadOptions, known: Record | None, span: _Span | None, limit: int
) -> Download:
    """The bytes of `span`, or the whole file if the server will only send that."""
    if not options.online:
        raise Undelivered(f"{remote.name}: it is not in the cache, and online access is turned off")
    # requests takes longer to import than all the rest, and most scenes are local.
    from . import transport

    # Ranges count the bytes as stored, and compression changes a file's ETag.
    headers = {"Accept-Encoding": "identity" if remote.in_parts else "gzip"}
    if span:
        headers["Range"] = f"bytes={span[0]}-{sum(span) - 1}"
    if options.refetch:
        headers["Cache-Control"] = "no-cache"  # the bad copy may be a proxy's
    if known and known.etag:
        headers["If-None-Match"] = known.etag
    elif known and known.modified and (not options.recheck or is_settled(known.modified, known.date)):
        headers["If-Modified-Since"] = known.modified
    attempts = _ATTEMPTS_WITH_A_COPY if known else transport.ATTEMPTS

    body = tempfile.SpooledTemporaryFile(_IN_MEMORY_BYTES)  # noqa: SIM115 - the Download owns it
    try:
        for url in remote.urls:
            reply = transport.get(url, remote.name, headers, body, limit, attempts)
            if reply.status not in _DENIALS:
                break
        if remote.opened.precedes_change(reply.headers):
            raise changed(remote.name)
        size = body.tell()
        if span and reply.status in (206, 416):
            size = _size_if_as_asked(reply.headers.get("Content-Range", ""), span, body.tell())
            if not size:
                body.close()
                return _download(remote, options, known, None, limit)
        elif reply.status in _DENIALS or (known and reply.status == 304):
            body.close()
            if known and reply.status == 304:
                _confirm(remote, options, known, reply)
            return Download(Record(reply.status, remote.occasion(options)), io.BytesIO())
        elif reply.status != 200:
            raise Undelivered(f"{remote.name}: the server answered HTTP {reply.status}")
    except BaseException:
        body.close()
        raise
    etag, modified, date = (reply.headers.get(name, "") for name in ("ETag", "Last-Modified", "Date"))
    record = Record(200, remote.occasion(options), "", etag, modified, size, body.tell(), date)
    record = replace(record, version=_version(remote, record, body))
    if not span or span[0] == 0:
        _confirm(remote, options, record, reply)
    return Download(record, body)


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
        return digest(remote.key, _validator(record), record.size)
    body.seek(0)
    if record.held < record.size:
        # Little tells this file from its next edition, so its parts serve one opening only.
        return digest(remote.key, remote.open_id, record.size, body.read(record.held))
    return hashlib.file_digest(body, "sha256").hexdigest()  # type: ignore[call-overload]


def _confirm(remote: Remote, options: ReadOptions, record: Record, reply: "Reply") -> None:
    if len(_confirmed) >= _REMEMBERED:
        _confirmed.clear()
    moment = ServerTime.of(reply.headers, record.modified)
    _confirmed[remote.open_id, remote.key] = Answer(
        reply.url, record.version, remote.occasion(options), moment
    )
