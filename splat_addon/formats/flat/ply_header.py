"""The header of a PLY, and what its comments say."""

import re
from dataclasses import dataclass, field

import numpy as np

from ...core import limits
from ...core.asset import Upright
from ...core.errors import SplatError, quoted

_TYPES = {
    "char": "i1",
    "uchar": "u1",
    "short": "i2",
    "ushort": "u2",
    "int": "i4",
    "uint": "u4",
    **{f"{sign}int{8 * size}": f"{sign or 'i'}{size}" for sign in ("", "u") for size in (1, 2, 4)},
    "float": "f4",
    "float32": "f4",
    "double": "f8",
    "float64": "f8",
}
_BYTE_ORDERS = {"ascii": "=", "binary_little_endian": "<", "binary_big_endian": ">"}
_END = re.compile(rb"^end_header[ \t]*\r?\n", re.MULTILINE)


@dataclass
class Element:
    name: str
    count: int
    # A name, and a numpy type; for a list, the types of its length and of its items.
    properties: list[tuple[str, tuple[str, ...]]] = field(default_factory=list)

    @property
    def names(self) -> list[str]:
        return [name for name, _ in self.properties]

    @property
    def has_lists(self) -> bool:
        return any(len(types) > 1 for _, types in self.properties)

    @property
    def dtype(self) -> np.dtype:
        """With lists, that of a row whose lists are empty."""
        return np.dtype([(name, types[0]) for name, types in self.properties])


@dataclass
class PlyHeader:
    size: int
    is_text: bool
    elements: list[Element]
    comments: list[str]

    def element(self, name: str) -> Element | None:
        return next((each for each in self.elements if each.name == name), None)

    def says(self, pattern: str) -> re.Match[str] | None:
        """The last comment of this form."""
        matches = (re.fullmatch(pattern, text, re.IGNORECASE) for text in reversed(self.comments))
        return next(filter(None, matches), None)

    @property
    def upright(self) -> Upright:
        stated = self.says(r"vertical axis: *(.*)")
        words = stated[1].lower().split() if stated else []
        if words == ["z"] or (not stated and self.says(r"(epsg|offsetz) .*")):
            return Upright("+Z", is_stated=True)
        if len(words) == 3 and all(re.fullmatch(r"-?\d+\.?\d*(e-?\d{1,2})?", word) for word in words):
            vector = np.array(words, float)
            axis = int(np.abs(vector).argmax())
            # Brush also writes -Y, or "y", when it does not know.
            if vector.any() and vector.tolist() != [0, -1, 0]:
                return Upright("+-"[int(vector[axis] < 0)] + "XYZ"[axis], is_stated=True)
        return Upright()


def parse(name: str, start: bytes) -> PlyHeader:
    """`start` is the first `limits.HEADER_BYTES` of the file."""
    if not (end := _END.search(start)):
        cause = (
            "the file is truncated" if len(start) < limits.HEADER_BYTES else "it is past the limit of 1 MB"
        )
        raise SplatError(f"{name}: its PLY header has no end: {cause}")
    lines = [line.strip() for line in start[: end.start()].decode(errors="replace").split("\n")[1:]]
    kind = next((line.split()[1] for line in lines if re.match(r"format\s+\S", line)), None)
    if kind not in _BYTE_ORDERS:
        raise SplatError(f"{name}: its PLY format is {quoted(kind)}, which is neither ascii nor binary")
    header, names = PlyHeader(end.end(), kind == "ascii", [], []), set[str]()
    for line in lines:
        match line.split():
            case [] | ["format", *_]:
                pass
            case ["comment" | "obj_info", *words]:
                header.comments.append(" ".join(words))
            case ["element", element, count] if re.fullmatch(r"[0-9]{1,18}", count):
                header.elements.append(Element(element, int(count)))
                names = set()
            case ["property", *types, own] if header.elements and own not in names and _are_types(types):
                codes = tuple(_BYTE_ORDERS[kind] + _TYPES[each] for each in types if each != "list")
                header.elements[-1].properties.append((own, codes))
                names.add(own)
            case _:
                raise SplatError(f"{name}: its PLY header has a line that is not valid: {quoted(line)}")
    return header


def _are_types(words: list[str]) -> bool:
    is_list = len(words) == 3 and words[0] == "list" and _TYPES.get(words[1], "f")[0] != "f"
    return (is_list or len(words) == 1) and all(word in _TYPES for word in words[is_list:])
