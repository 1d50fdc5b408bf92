"""glTF and GLB with KHR_gaussian_splatting, in each of its drafts, and with its SPZ extensions."""

from dataclasses import dataclass
from functools import partial

import numpy as np

from ...core import limits
from ...core.arrays import Array
from ...core.asset import ReadOptions, Upright
from ...core.chunk import SH_COEFFICIENTS, Model, Splats
from ...core.errors import NotSplats, SplatError, quoted
from ...sources import Source
from ..documents import Fields
from . import spz
from .gltf_document import GLB_MAGIC, Accessor, Document
from .scan import FlatFile, FlatScan, Rows, ScanPart, check_count, dc_of, sigmoid
from .staging import Staging

EXTENSIONS = (".glb", ".gltf")
_SPLATS = "KHR_gaussian_splatting"
_SPZ = (
    *("KHR_gaussian_splatting_compression_spz_2", "KHR_gaussian_splatting_compression_spz"),
    *("KHR_spz_gaussian_splats_compression", "KHR_spz_compression"),
)
# Extensions of materials, textures and lights concern only the meshes beside the splats.
_HARMLESS = (
    _SPLATS,
    *_SPZ,
    "KHR_mesh_quantization",
    "KHR_materials_",
    "KHR_texture_",
    "EXT_texture_",
    "KHR_lights_",
)
_SAMPLED_ROWS = 4096


def recognises(name: str, head: bytes) -> bool:
    is_json = head.lstrip(b"\xef\xbb\xbf \t\r\n").startswith(b"{")
    has_keys = any(key in head for key in (b'"accessors"', b'"extensionsUsed"', b'"bufferViews"'))
    return head.startswith(GLB_MAGIC) or (is_json and (has_keys or name.lower().endswith(EXTENSIONS)))


def read_asset(file: Source, options: ReadOptions) -> FlatFile:
    document = Document(file, options)
    if not has_splats(document):
        raise NotSplats(f"{file.name}: it is a glTF with no splats; open it with File > Import > glTF 2.0")
    for name in (
        document.fields.texts("extensionsRequired") if document.fields.has("extensionsRequired") else ()
    ):
        if not name.startswith(_HARMLESS):
            raise SplatError(f"{file.name}: it needs the extension {quoted(name)}; export it without that")
    return FlatFile(file.name, "glTF", [file, *document.buffer_files()], partial(_stage, document))


def has_splats(document: Document) -> bool:
    return bool(_primitives(document))


def _extensions(owner: Fields) -> dict[str, Fields]:
    found = owner.child("extensions") if owner.has("extensions") else None
    return {name: found.child(name) for name in (_SPLATS, *_SPZ) if found and found.has(name)}


def _primitives(document: Document) -> list[tuple[Fields, Array]]:
    found = []
    for mesh, matrix in document.meshes():
        found += [(each, matrix) for each in mesh.children("primitives") if _extensions(each)]
        if len(found) > limits.SECTIONS:
            raise SplatError(
                f"{mesh.file}: it has more than the limit of {limits.SECTIONS:,} splat primitives"
            )
    return found


def _stage(document: Document, staging: Staging) -> FlatScan:
    sections, model = [], Model.STANDARD
    for primitive, matrix in _primitives(document):
        extensions = _extensions(primitive)
        own = extensions.get(_SPLATS) or Fields(primitive.file, {})
        if own.has("kernel") and own.text("kernel") != "ellipse":
            raise own.wrong("kernel", '"ellipse"')
        extensions |= _extensions(own)
        rows: Rows
        if packed := next((extensions[name] for name in _SPZ if name in extensions), None):
            # Its numbers are used as they are, as Cesium does, whatever frame it names.
            inner = spz.stage_range(primitive.file, *document.view(packed, staging), staging)
            rows, model = inner.sections[0].rows, inner.model
        else:
            rows = _plain_rows(document, primitive.child("attributes"), staging)
        is_linear = own.values.get("colorSpace") == "lin_rec709_display"
        sections.append(ScanPart(rows, None if (matrix == np.eye(4)).all() else matrix, is_linear))
    scan = FlatScan(sections, Upright("+Y"), model)
    check_count(document.file.name, scan.count)
    return scan


def _plain_rows(document: Document, attributes: Fields, staging: Staging) -> "GltfRows":
    def key_of(name: str) -> str:
        return f"_{name}" if attributes.has(f"_{name}") else f"{_SPLATS}:{name}"

    def accessor(key: str, *widths: int) -> Accessor:
        if not attributes.has(key):
            raise attributes.error(key, "is missing")
        found = document.accessor(attributes, key, widths, staging)
        if key != "POSITION" and found.count < position.count:
            raise attributes.error(key, "has fewer rows than POSITION")
        return found

    position = accessor("POSITION", 3)
    bands = next(
        band for band in range(5) if band == 4 or not attributes.has(key_of(f"SH_DEGREE_{band + 1}_COEF_0"))
    )
    sh = [
        accessor(key_of(f"SH_DEGREE_{b}_COEF_{n}"), 3) for b in range(1, bands + 1) for n in range(2 * b + 1)
    ]
    has_dc, has_opacity = (attributes.has(key_of(name)) for name in ("SH_DEGREE_0_COEF_0", "OPACITY"))
    colour = accessor(key_of("SH_DEGREE_0_COEF_0"), 3) if has_dc else accessor("COLOR_0", 4, 3)
    opacity = accessor(key_of("OPACITY"), 1) if has_opacity else accessor("COLOR_0", 4)
    scale = accessor(key_of("SCALE"), 3)
    # Nothing marks the files of writers that stored logarithms or logits.
    sample = np.arange(0, position.count, position.count // _SAMPLED_ROWS + 1)
    scales, opacities = scale.take(sample), opacity.take(sample)[:, -1]
    return GltfRows(
        position,
        accessor(key_of("ROTATION"), 4),
        scale,
        colour,
        opacity,
        sh,
        has_dc,
        has_log_scale=bool((scales < 0).any()),
        has_logits=bool(((opacities < 0) | (opacities > 1)).any()),
    )


@dataclass(frozen=True)
class GltfRows:
    position: Accessor
    xyzw: Accessor
    scale: Accessor
    colour: Accessor
    opacity: Accessor  # its last component
    sh: list[Accessor]
    has_dc: bool
    has_log_scale: bool
    has_logits: bool

    @property
    def count(self) -> int:
        return self.position.count

    @property
    def sh_bands(self) -> int:
        return SH_COEFFICIENTS.index(len(self.sh))

    def read(self, rows: Array) -> Splats:
        scale, colour, opacity = self.scale.take(rows), self.colour.take(rows), self.opacity.take(rows)[:, -1]
        sh = np.array([each.take(rows) for each in self.sh], np.float32).reshape(len(self.sh), len(rows), 3)
        return Splats(
            self.position.take(rows).astype(np.float64),
            self.xyzw.take(rows)[:, [3, 0, 1, 2]],
            np.exp(scale) if self.has_log_scale else scale,
            colour if self.has_dc else dc_of(colour[:, :3]),
            sigmoid(opacity) if self.has_logits else opacity,
            sh.transpose(1, 0, 2),
        )
