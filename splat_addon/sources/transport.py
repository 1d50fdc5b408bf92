"""One HTTP GET, with time-outs and retries. No text of a library's error is passed on: it holds the URL."""

import logging
import random
import re
import ssl
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cache, cached_property
from typing import IO, Any

import requests
import requests.adapters
import urllib3

from ..core import limits
from ..core.errors import SplatError
from .base import Undelivered, too_large

CONNECT_SECONDS = 10.0
SILENCE_SECONDS = 30.0
ATTEMPTS = 5
FIRST_PAUSE_SECONDS = 0.25
LONGEST_PAUSE_SECONDS = 60.0
# A body that falls SILENCE_SECONDS behind this pace has stalled, even if bytes still trickle in.
_SLOWEST_BYTES_PER_SECOND = 1000
_READ_BYTES = 64 << 10
_PASSING_STATUSES = {408, 429, 500, 502, 503, 504}
_CONNECTION_LOST = "the connection was lost during the download"
_PROXY_LOGIN = "the proxy wants credentials (HTTP 407); put them in its URL in HTTPS_PROXY or HTTP_PROXY"


class Unreachable(Undelivered):
    """The server gave no usable answer at all, so a copy from earlier is the best there is."""


@dataclass(frozen=True)
class Reply:
    status: int
    headers: Mapping[str, str]
    url: str  # after redirects


class _Setback(Exception):
    """A failure that another attempt may get past."""

    def __init__(self, cause: str, pause: float = 0.0, began: bool = False) -> None:
        self.cause, self.pause, self.began = cause, pause, began


def get(url: str, name: str, headers: dict[str, str], body: IO[bytes], limit: int, attempts: int) -> Reply:
    """Write a successful reply's content to `body`. Other statuses that would not pass are returned."""
    began = False
    attempt = 0
    while True:
        attempt += 1
        body.seek(0)
        body.truncate()
        try:
            with _silenced_library_logs():
                return _attempt(url, name, headers, body, limit)
        except Undelivered:
            raise
        except SplatError as refusal:
            raise Undelivered(str(refusal)) from None
        except _Setback as setback:
            began = began or setback.began
            error = Undelivered if began else Unreachable
            if setback.pause > LONGEST_PAUSE_SECONDS:
                raise error(f"{name}: {setback.cause} and asks for {setback.pause:.0f} s of rest") from None
            if attempt >= (ATTEMPTS if began or setback.pause else attempts):
                raise error(f"{name}: {setback.cause} ({attempt} attempts)") from None
            # The jitter keeps several workers from coming back at the same moment.
            time.sleep(max(setback.pause, FIRST_PAUSE_SECONDS * 2 ** (attempt - 1) * random.uniform(1, 1.25)))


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
        _discard(response)
        response.raw.close()


def _discard(response: requests.Response) -> None:
    """Read a short body to its end, which frees the connection for the next request."""
    remaining = response.raw.length_remaining
    if remaining is not None and remaining <= _READ_BYTES:
        response.raw.drain_conn()


def _attempt(url: str, name: str, headers: dict[str, str], body: IO[bytes], limit: int) -> Reply:
    try:
        response = _session().get(
            url, headers=headers, stream=True, timeout=(CONNECT_SECONDS, SILENCE_SECONDS)
        )
    except requests.TooManyRedirects:
        raise SplatError(f"{name}: the server redirects without end") from None
    except requests.Timeout:
        raise _Setback("the server did not answer in time") from None
    except (OSError, ValueError, urllib3.exceptions.HTTPError) as error:
        raise _without_reply(name, error) from None

    with response:
        status = response.status_code
        if status in (200, 206):
            _receive(response, name, body, limit)
        else:
            _discard(response)
    if status == 407:
        raise Unreachable(f"{name}: {_PROXY_LOGIN}")
    if status in _PASSING_STATUSES:
        raise _Setback(f"the server answered HTTP {status}", _retry_after(response))
    return Reply(status, response.headers, response.url)


def _without_reply(name: str, error: Exception) -> Exception:
    """The libraries tell most of these causes apart by their text alone."""
    text, kinds = str(error), requests.exceptions
    if "CERTIFICATE_VERIFY_FAILED" in text:
        cause = "the server's certificate is not trusted; REQUESTS_CA_BUNDLE can name its authority's file"
    elif "TLS CA certificate bundle" in text or "NO_CERTIFICATE_OR_CRL_FOUND" in text:
        cause = "the file that REQUESTS_CA_BUNDLE or CURL_CA_BUNDLE names is missing or holds no certificate"
    elif "Tunnel connection failed: 407" in text:
        cause = _PROXY_LOGIN
    elif refusal := re.search(r"Tunnel connection failed: (\d{3})", text):
        return _Setback(f"the proxy answered HTTP {refusal[1]}")
    elif "dependencies for SOCKS" in text:
        cause = "a SOCKS proxy is set, and only an http(s) proxy can be used"
    elif isinstance(error, kinds.InvalidProxyURL) or "Proxy URL had" in text:
        cause = "the proxy's address is not a valid http(s) URL"
    elif isinstance(error, kinds.ProxyError):
        return _Setback("the proxy cannot be reached")
    elif isinstance(error, kinds.SSLError):
        return _Setback("no secure connection could be made with the server")
    elif isinstance(error, kinds.ConnectionError):
        return _Setback("the server cannot be reached")
    else:
        return Undelivered(f"{name}: this URL, or one it redirects to, is not a valid http(s) URL")
    return Unreachable(f"{name}: {cause}")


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
                raise _Setback("the download stalled", began=True)
    except urllib3.exceptions.DecodeError:
        raise SplatError(f"{name}: the server's compressed data is damaged") from None
    except urllib3.exceptions.ReadTimeoutError:
        raise _Setback("the download stalled", began=True) from None
    except urllib3.exceptions.HTTPError:
        raise _Setback(_CONNECTION_LOST, began=True) from None
    # A reply with no length ends without an error wherever it breaks off, but a range states its own.
    span = re.match(r"bytes (\d{1,18})-(\d{1,18})/", response.headers.get("Content-Range", ""))
    if span and response.status_code == 206 and body.tell() <= int(span[2]) - int(span[1]):
        raise _Setback(_CONNECTION_LOST, began=True)


def _retry_after(response: requests.Response) -> float:
    try:
        return urllib3.Retry().parse_retry_after(response.headers.get("Retry-After", "0"))
    except (urllib3.exceptions.InvalidHeader, ValueError, OverflowError):
        return 0.0


@contextmanager
def _silenced_library_logs() -> Iterator[None]:
    """urllib3 logs whole URLs, and another add-on may have turned logging on."""

    def drop(_: logging.LogRecord) -> bool:
        return False

    loggers = [logging.getLogger(f"urllib3.{part}") for part in ("connection", "connectionpool")]
    for logger in loggers:
        logger.addFilter(drop)
    try:
        yield
    finally:
        for logger in loggers:
            logger.removeFilter(drop)
