"""Where each element of a PLY lies, as a table. Text is written out in binary first."""

import os
from collections.abc import Collection, Iterator
from itertools import batched, islice
from typing import BinaryIO

import numpy as np

from ...core import limits
from ...core.errors import SplatError, quoted
from .ply_header import Element, PlyHeader
from .scan import check_size
from .staging import RowTable, Staging

_LINES_AT_ONCE = 1 << 14


def least_size(header: PlyHeader) -> int:
    """Of the whole file."""
    if header.is_text:
        return header.size + sum(2 * each.count * len(each.properties) for each in header.elements) - 1
    return header.size + sum(each.count * each.dtype.itemsize for each in header.elements)


def tables(
    name: str, path: str, header: PlyHeader, wanted: Collection[str], staging: Staging
) -> dict[str, RowTable]:
    last = max(number for number, each in enumerate(header.elements) if each.name in wanted)
    found, at, lines = {}, header.size, 0
    for element in header.elements[: last + 1]:
        if element.name in wanted and element.name not in found:
            if element.has_lists:
                raise SplatError(f"{name}: its element {quoted(element.name)} has a list, which no splat has")
            if element.dtype.itemsize > limits.ROW_BYTES:
                raise SplatError(f"{name}: a row has more than the limit of {limits.ROW_BYTES:,} bytes")
            found[element.name] = RowTable(name, path, at, element.dtype)
            if header.is_text:
                rows = _text_rows(name, path, header.size, lines, element, staging)
                # Wide enough for every type, and for more digits than the header owns up to.
                dtype = np.dtype([(own, np.float64) for own in element.names])
                found[element.name] = RowTable(name, staging.write(("text", element.name), rows), 0, dtype)
        lines += element.count
        if not header.is_text:
            at = _end_of_lists(name, path, at, element) if element.has_lists else at + _size(element)
            check_size(name, os.path.getsize(path), at)
    return found


def _size(element: Element) -> int:
    return element.count * element.dtype.itemsize


def _end_of_lists(name: str, path: str, at: int, element: Element) -> int:
    if element.count * len(element.properties) > limits.ROWS_OF_LISTS:
        raise SplatError(
            f"{name}: more than the limit of {limits.ROWS_OF_LISTS:,} lists come before its splats"
        )
    sizes = [[np.dtype(each) for each in types] for _, types in element.properties]
    with open(path, "rb") as file:
        for first, *items in sizes * element.count:
            file.seek(at)
            at += first.itemsize
            if items and len(length := file.read(first.itemsize)) == first.itemsize:
                at += max(int(np.frombuffer(length, first)[0]), 0) * items[0].itemsize
    return at


def _text_rows(
    name: str, path: str, start: int, skipped: int, element: Element, staging: Staging
) -> Iterator[bytes]:
    done = 0
    with open(path, "rb") as file:
        file.seek(start)
        for lines in batched(
            islice(_lines(file), skipped, skipped + element.count), _LINES_AT_ONCE, strict=False
        ):
            try:
                values = np.loadtxt(lines, np.float64, comments=None, ndmin=2, encoding="ascii")
            except ValueError:
                values = np.zeros((0, 0))
            if values.shape != (len(lines), len(element.properties)):
                raise SplatError(
                    f"{name}: a line of its text is truncated, or is not {len(element.properties)} numbers"
                )
            done += len(lines)
            staging.progress(done / element.count)
            yield values.tobytes()
    if done < element.count:
        raise SplatError(
            f"{name}: the file is truncated: it has {done:,} of {element.count:,} rows; copy it again"
        )


def _lines(file: BinaryIO) -> Iterator[bytes]:
    return filter(bytes.strip, iter(lambda: file.readline(limits.HEADER_BYTES), b""))
