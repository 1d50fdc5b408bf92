"""JSON files, and typed access to their fields."""

import gc
import gzip
import io
import json
import math
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

from ..core import limits
from ..core.errors import SplatError, quoted
from ..sources.base import too_large
from .diagnosis import failed_download

GZIP_MAGIC = b"\x1f\x8b"


def inflated(name: str, data: bytes, limit: int) -> bytes:
    """`data`, unpacked if it is gzipped: servers store JSON so, and plain downloads keep it so."""
    if not data.startswith(GZIP_MAGIC):
        return data
    try:
        data = gzip.GzipFile(fileobj=io.BytesIO(data)).read(limit + 1)
    except (OSError, EOFError, zlib.error):
        raise SplatError(f"{name}: its gzip data is truncated or damaged") from None
    if len(data) > limit:
        raise too_large(name, limit, "what it unpacks to")
    return data


def parse(name: str, data: bytes, object_hook: Callable[[dict[str, Any]], Any] | None = None) -> "Fields":
    if cause := failed_download(data):
        raise SplatError(f"{name}: {cause}")
    if data.count(b"{") + data.count(b"[") > limits.JSON_CONTAINERS:
        raise SplatError(
            f"{name}: it has more than the limit of {limits.JSON_CONTAINERS:,} objects and lists"
        )
    try:
        with _collector_paused():
            document = json.loads(data, object_hook=object_hook)
    except RecursionError:
        raise SplatError(f"{name}: it is nested deeper than the limit of {limits.TREE_DEPTH}") from None
    except json.JSONDecodeError as error:
        where = f"line {error.lineno}, column {error.colno}"
        raise SplatError(f"{name}: its JSON is truncated or invalid at {where} ({error.msg})") from None
    except UnicodeDecodeError:
        raise SplatError(f"{name}: it is not JSON in UTF-8") from None
    except ValueError:
        raise SplatError(f"{name}: its JSON holds a number with too many digits") from None
    if not isinstance(document, dict):
        raise SplatError(f"{name}: its JSON is {quoted(document)}, not the description of a scene")
    return Fields(name, document)


@contextmanager
def _collector_paused() -> Iterator[None]:
    """JSON has no cycles, yet the collector would search the growing document for them again and again."""
    was_running = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_running:
            gc.enable()


def whole_number(value: object) -> int | None:
    """Some writers spell 3 as 3.0. True is not a number."""
    if type(value) is int:
        return value
    return int(value) if type(value) is float and value.is_integer() else None


def real_number(value: object) -> float | None:
    """Null is NaN, since that is how JavaScript writes every number that is not finite."""
    if value is None:
        return math.nan
    if type(value) is int:
        return float(value) if value.bit_length() < 1024 else math.inf
    return value if type(value) is float else None


@dataclass(frozen=True)
class Fields:
    """A JSON object whose accessors raise an error that names the file and the field."""

    file: str
    values: dict[str, Any]
    prefix: str = ""

    def has(self, key: str) -> bool:
        return self.values.get(key) is not None

    def error(self, key: str, cause: str) -> SplatError:
        return SplatError(f"{self.file}: {self.prefix}{key} {cause}")

    def wrong(self, key: str, expected: str) -> SplatError:
        if key not in self.values:
            return self.error(key, "is missing")
        return self.error(key, f"must be {expected}, not {quoted(self.values[key])}")

    def child(self, key: str) -> "Fields":
        value = self.values.get(key)
        if not isinstance(value, dict):
            raise self.wrong(key, "an object")
        return Fields(self.file, value, f"{self.prefix}{key}.")

    def integer(self, key: str, most: int | None = None) -> int:
        value = whole_number(self.values.get(key))
        if value is None or value < 0:
            raise self.wrong(key, "a whole number, 0 or more")
        if most is not None and value > most:
            raise self.error(key, f"is {quoted(value)}, more than the limit of {most:,}")
        return value

    def text(self, key: str) -> str:
        value = self.values.get(key)
        if not isinstance(value, str):
            raise self.wrong(key, "text")
        return value

    def items(self, key: str) -> list[Any]:
        value = self.values.get(key)
        if not isinstance(value, list):
            raise self.wrong(key, "a list")
        return value

    def children(self, key: str) -> Iterator["Fields"]:
        for index, value in enumerate(self.items(key)):
            yield Fields(self.file, {f"{key}[{index}]": value}, self.prefix).child(f"{key}[{index}]")

    def texts(self, key: str) -> list[str]:
        values = self.items(key)
        for index, value in enumerate(values):
            if not isinstance(value, str):
                raise self.error(f"{key}[{index}]", f"must be text, not {quoted(value)}")
        return values

    def numbers(self, key: str) -> list[float]:
        """A list in which null becomes NaN."""
        numbers = []
        for index, value in enumerate(self.items(key)):
            number = real_number(value)
            if number is None:
                raise self.error(f"{key}[{index}]", f"must be a number, not {quoted(value)}")
            numbers.append(number)
        return numbers
