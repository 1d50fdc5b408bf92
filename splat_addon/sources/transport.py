"""One HTTP GET, with time-outs and retries. No text of a library's error is passed on: it holds the URL."""

import logging
import re
import ssl
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import cache, cached_property
from typing import IO, Any

import requests
import requests.adapters
import urllib3

from ..core import limits
from ..core.errors import SplatError, Undelivered
from .base import too_large

CONNECT_SECONDS = 10.0
SILENCE_SECONDS = 30.0
ATTEMPTS = 5
BACKOFF_SECONDS = 0.25
LONGEST_PAUSE_SECONDS = 60.0
# A body that falls SILENCE_SECONDS behind this pace has stalled, even if bytes still trickle in.
_SLOWEST_BYTES_PER_SECOND = 1000
_READ_BYTES = 64 << 10
_PASSING_STATUSES = {408, 429, 500, 502, 503, 504}
_CONNECTION_LOST = "the connection was lost during the download"
_PROXY_LOGIN = "the proxy wants credentials (HTTP 407); put them in its URL in HTTPS_PROXY or HTTP_PROXY"
_CAUSES = {
    "CERTIFICATE_VERIFY_FAILED": (
        "the server's certificate is not trusted; REQUESTS_CA_BUNDLE can name its authority's file"
    ),
    "TLS CA certificate bundle|NO_CERTIFICATE_OR_CRL_FOUND": (
        "the file that REQUESTS_CA_BUNDLE or CURL_CA_BUNDLE names is missing or holds no certificate"
    ),
    "Tunnel connection failed: 407": _PROXY_LOGIN,
    r"Tunnel connection failed: (\d{3})": r"the proxy answered HTTP \1",
    "dependencies for SOCKS": "a SOCKS proxy is set, and only an http(s) proxy can be used",
    "^InvalidProxyURL|Proxy URL had": "the proxy's address is not a valid http(s) URL",
    "^ProxyError": "the proxy cannot be reached",
    "timed out": "the server did not answer in time",
    "^SSLError": "no secure connection could be made with the server",
    "^ConnectionError": "the server cannot be reached",
}


class Unreachable(Undelivered):
    """The server gave no usable answer at all, so a copy from earlier is the best there is."""


@dataclass(frozen=True)
class Reply:
    status: int
    headers: Mapping[str, str]
    url: str  # after redirects


class _BrokenBody(Exception):
    """urllib3 retries only up to a reply's headers."""


class _Retry(urllib3.Retry):
    """Neither reads a failure's body, however long, nor waits as long as a server likes."""

    def increment(self, *arguments: Any, **options: Any) -> Any:
        if response := options.get("response"):
            _discard(response)
            if (pause := self.get_retry_after(response) or 0) > LONGEST_PAUSE_SECONDS:
                raise SplatError(
                    f"the server answered HTTP {response.status} and asks for {pause:.0f} s of rest"
                )
        return super().increment(*arguments, **options)

    def parse_retry_after(self, retry_after: str) -> float:
        with suppress(urllib3.exceptions.InvalidHeader, ValueError, OverflowError):
            return super().parse_retry_after(retry_after)
        return 0


def get(url: str, name: str, headers: dict[str, str], body: IO[bytes], limit: int, attempts: int) -> Reply:
    """Write a successful reply's content to `body`. Other statuses that would not pass are returned."""
    # The jitter keeps several workers from coming back at the same moment.
    pauses: dict[str, Any] = {"backoff_factor": BACKOFF_SECONDS, "backoff_jitter": BACKOFF_SECONDS}
    retry = _Retry(attempts - 1, other=0, status_forcelist=_PASSING_STATUSES, raise_on_status=False, **pauses)
    for adapter in _session().adapters.values():
        adapter.max_retries = retry  # type: ignore[attr-defined]
    body_retry, cause = urllib3.Retry(ATTEMPTS, **pauses), ""
    for _ in range(ATTEMPTS):
        body_retry.sleep()
        body.seek(0)
        body.truncate()
        try:
            with _silenced_library_logs():
                return _attempt(url, name, headers, body, limit)
        except _BrokenBody as error:
            body_retry, cause = body_retry.increment(), str(error)
        except SplatError as error:
            # A server that has begun to send a new edition is not unreachable.
            kind = Unreachable if isinstance(error, Unreachable) and not cause else Undelivered
            raise kind(str(error)) from None
    raise Undelivered(f"{name}: {cause} ({ATTEMPTS} attempts)")


class _SystemTrust(requests.adapters.HTTPAdapter):
    """Also trusts the system's certificates, among which a company puts its own."""

    def build_connection_pool_key_attributes(self, request: Any, verify: Any, cert: Any = None) -> Any:
        host, options = super().build_connection_pool_key_attributes(request, verify, cert)
        # Otherwise it names the bundle that the user chose.
        if verify is True:
            options["ssl_context"] = self._context
        return host, options

    @cached_property
    def _context(self) -> ssl.SSLContext:
        context = urllib3.util.create_urllib3_context()
        context.load_verify_locations(requests.utils.DEFAULT_CA_BUNDLE_PATH)
        context.load_default_certs()
        return context


@cache
def _session() -> requests.Session:
    session = requests.Session()
    session.headers["User-Agent"] = "splat-stream"
    session.mount("https://", _SystemTrust())
    session.max_redirects = 10
    session.hooks["response"].append(_skip_redirect_body)
    return session


def _skip_redirect_body(response: requests.Response, **_: Any) -> None:
    """requests would read it into memory, however long it is."""
    if response.is_redirect:
        _discard(response.raw)


def _discard(raw: Any) -> None:
    """Read a short body to its end, which frees the connection for the next request."""
    if raw.length_remaining is not None and raw.length_remaining <= _READ_BYTES:
        raw.drain_conn()
    raw.close()


def _attempt(url: str, name: str, headers: dict[str, str], body: IO[bytes], limit: int) -> Reply:
    try:
        response = _session().get(
            url, headers=headers, stream=True, timeout=(CONNECT_SECONDS, SILENCE_SECONDS)
        )
    except requests.TooManyRedirects:
        raise SplatError(f"{name}: the server redirects without end") from None
    except SplatError as error:
        raise Unreachable(f"{name}: {error}") from None
    except (OSError, ValueError, urllib3.exceptions.HTTPError) as error:
        # The libraries tell most causes apart by their text alone.
        for pattern, cause in _CAUSES.items():
            if found := re.search(pattern, f"{type(error).__name__} {error}"):
                raise Unreachable(f"{name}: {found.expand(cause)}") from None
        raise Undelivered(f"{name}: this URL, or one it redirects to, is not a valid http(s) URL") from None

    with response:
        status = response.status_code
        if status in (200, 206):
            _receive(response, name, body, limit)
        else:
            _discard(response.raw)
    if status == 407 or status in _PASSING_STATUSES:
        raise Unreachable(
            f"{name}: " + (_PROXY_LOGIN if status == 407 else f"the server answered HTTP {status}")
        )
    return Reply(status, response.headers, response.url)


def _receive(response: requests.Response, name: str, body: IO[bytes], limit: int) -> None:
    raw = response.raw
    encodings = re.findall(r"gzip|deflate|zstd|\bbr\b", response.headers.get("Content-Encoding", "").lower())
    if len(encodings) > 1 or encodings == ["br"]:
        raise SplatError(f"{name}: the server sent it as {' and '.join(encodings)}, which was not asked for")
    if encodings and response.status_code == 206:
        return  # A slice of compressed data is of no use; the caller asks for the whole.
    if (raw.length_remaining or 0) > limit:
        raise too_large(name, limit)
    start = time.monotonic()
    try:
        while data := raw.read1(_READ_BYTES, decode_content=True):
            allowed = min(limit, max(limits.INFLATED_BYTES, limits.INFLATION_RATIO * raw.tell()))
            if encodings and body.tell() + len(data) > allowed:
                raise too_large(name, allowed, "what it unpacks to")
            if body.tell() + len(data) > limit:
                raise too_large(name, limit)
            body.write(data)
            if time.monotonic() - start > SILENCE_SECONDS + body.tell() / _SLOWEST_BYTES_PER_SECOND:
                raise _BrokenBody("the download stalled")
    except urllib3.exceptions.DecodeError:
        raise SplatError(f"{name}: the server's compressed data is damaged") from None
    except urllib3.exceptions.ReadTimeoutError:
        raise _BrokenBody("the download stalled") from None
    except urllib3.exceptions.HTTPError:
        raise _BrokenBody(_CONNECTION_LOST) from None
    # A reply with no length ends without an error wherever it breaks off, but a range states its own.
    span = re.match(r"bytes (\d{1,18})-(\d{1,18})/", response.headers.get("Content-Range", ""))
    if span and response.status_code == 206 and body.tell() <= int(span[2]) - int(span[1]):
        raise _BrokenBody(_CONNECTION_LOST)


@contextmanager
def _silenced_library_logs() -> Iterator[None]:
    """urllib3 logs whole URLs, and another add-on may have turned logging on."""

    def drop(_: logging.LogRecord) -> bool:
        return False

    loggers = [
        logging.getLogger(f"urllib3.{part}") for part in ("connection", "connectionpool", "util.retry")
    ]
    for logger in loggers:
        logger.addFilter(drop)
    try:
        yield
    finally:
        for logger in loggers:
            logger.removeFilter(drop)
