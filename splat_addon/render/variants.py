"""Every shader program: its resources, and the variants in which it is compiled."""

from collections.abc import Iterator
from itertools import product
from typing import Any

from ..core.chunk import SH_COEFFICIENTS
from ..core.view import Projection
from ..lod import ellipses
from ..lod.leaves import contributions
from ..streaming.sizes import DIGITS
from .programs import ShaderSource

_SWITCH = (0, 1)
_PROJECTIONS = tuple(map(int, Projection))
_POOL = {"records": "RGBA32UI", "extras": "R32UI"}

# Between the CPU and the GPU
STORE_PAGES = ShaderSource(
    "store_pages",
    constants={"count": "INT", "pool_bits": "INT"},
    samplers={"staging": "FLOAT_2D"},
    written=_POOL,
)
COPY_POOL = ShaderSource(
    "copy_pool",
    constants={"count": "INT", "pool_bits": "INT", "old_bits": "INT"},
    samplers={"old_records": "UINT_2D", "old_extras": "UINT_2D"},
    written=_POOL,
)
STORE_LIST = ShaderSource(
    "store_list",
    constants={"count": "INT", "first": "INT"},
    samplers={"staging": "FLOAT_2D"},
    written={"spans": "RGBA32UI"},
)
STORE_ORDER = ShaderSource(
    "store_order",
    constants={"count": "INT", "first": "INT"},
    samplers={"staging": "FLOAT_2D"},
    written={"elements": "R32UI"},
)
COPY_WORDS = ShaderSource(
    "copy_words",
    constants={"first_row": "INT", "channels": "INT"},
    samplers={"words": "UINT_2D"},
    corner="VEC2",
    results={"result": "UINT"},
)

# Sorting
_CAMERA = dict.fromkeys(("lens", "picture", "tangent_limits"), "VEC4")
_CAMERA |= {"largest_radius": "FLOAT", "pool_bits": "INT", "count": "INT"}
_SCENE = dict.fromkeys(("records", "extras", "spans"), "UINT_2D")
_SCENE |= dict.fromkeys(("tables", "placements"), "FLOAT_2D")
KEYS = ShaderSource(
    "keys",
    ("spans", "splat", "culling"),
    options={"PROJECTION": _PROJECTIONS, "CROPS": _SWITCH},
    constants={"region": "VEC4", "slab": "VEC2"}
    | _CAMERA
    | dict.fromkeys(("key_byte", "keep_keys", "last"), "INT"),
    samplers=_SCENE,
    written={"keys": "R32UI"},
    updated={"elements": "R32UI"},
)
COUNT_DIGITS = ShaderSource(
    "radix",
    options={"SCATTER": (0,)},
    constants={"count": "INT", "digit_shift": "INT"},
    samplers={"unsorted": "UINT_2D"},
    written={"counters": "R32UI"},
)
SCAN = ShaderSource("scan", constants={"tier": "IVEC3", "descending": "INT"}, updated={"counters": "R32UI"})
SCATTER = ShaderSource(
    "radix",
    options={"SCATTER": (1,)},
    constants=COUNT_DIGITS.constants,
    samplers=COUNT_DIGITS.samplers,
    written={"sorted": "R32UI"},
    updated=COUNT_DIGITS.written,
)
_TILED: dict[str, Any] = {"libraries": ("tiles",), "group": DIGITS, "shares_memory": True}
COUNT_TILES = ShaderSource(
    "count_tiles",
    constants={"count": "INT", "key_byte": "INT"},
    samplers={"keys": "UINT_2D"},
    written={"counters": "R32UI"},
    **_TILED,
)
SCAN_TILES = ShaderSource("scan_tiles", constants={"count": "INT"}, updated={"counters": "R32UI"}, **_TILED)
SCATTER_TILES = ShaderSource(
    "scatter_tiles",
    constants=COUNT_TILES.constants,
    samplers=dict.fromkeys(("keys", "unsorted", "counters"), "UINT_2D"),
    written=dict.fromkeys(("sorted_keys", "sorted"), "R32UI"),
    **_TILED,
)

# Drawing
PROJECT = ShaderSource(
    "project",
    ("spans", "splat", "harmonics", "footprint", "projection"),
    options={"PROJECTION": _PROJECTIONS, "BANDS": tuple(range(len(SH_COEFFICIENTS))), "SLOPED": _SWITCH},
    constants=_CAMERA | {"first": "INT", "paints_large": "INT"},
    samplers=_SCENE | {"order": "UINT_2D"},
    written={"footprints": "RGBA32UI"},
)
DRAW, DRAW_OCCLUDED, DRAW_SUMMING = (
    ShaderSource(
        "draw",
        ("footprint",),
        options={"OCCLUDED": (occluded,), "SLOPED": _SWITCH[occluded:], "DENSE": _SWITCH, "SPARK": _SWITCH}
        | {"SUMMING": (summing,)},
        constants={"region": "VEC4", "depth_mapping": "VEC3", "turn": "VEC2"}
        | dict.fromkeys(("count", "copies", "paint_depth"), "INT"),
        samplers={"footprints": "UINT_2D"} | ({"occluder": "FLOAT_2D"} if occluded else {}),
        corner="VEC3",
        smooth={"offset": "VEC2"},
        flat={"colour": "VEC4", "limits": "VEC2", "relief": "VEC4"},
        results=dict.fromkeys(("result", "sums")[: 1 + summing], "VEC4"),
    )
    for occluded, summing in ((0, 0), (1, 0), (1, 1))
)
TRIANGLES = ShaderSource(
    "triangles",
    constants=dict.fromkeys(("to_x", "to_y", "to_z", "to_w", "to_depth"), "VEC4") | {"count": "INT"},
    samplers={"vertices": "FLOAT_2D"},
    corner="VEC2",
    smooth={"depth": "FLOAT"},
)
FENCE = ShaderSource("fence")
_PRESENTING: dict[str, Any] = {"libraries": ("presenting",), "corner": "VEC2", "smooth": {"place": "VEC2"}}
PRESENT = ShaderSource(
    "present", constants={"is_linear": "INT"}, samplers={"layer": "FLOAT_2D"}, **_PRESENTING
)
PRESENT_TESTED = ShaderSource(
    "present_tested",
    constants={
        "wires": "VEC4",
        "depth_mapping": "VEC3",
        "floor_front": "VEC3",
        "floor_back": "VEC3",
        "focal": "FLOAT",
        "is_linear": "INT",
        "stage": "INT",
    },
    samplers=dict.fromkeys(("layer", "meshes", "sums"), "FLOAT_2D"),
    writes_depth=True,
    **_PRESENTING,
)

# Lighting
_RECEIVING = dict.fromkeys(("front", "middle", "tables"), "FLOAT_2D")
LIGHT = ShaderSource(
    "light",
    ("receiving", "tracing"),
    options={"PROJECTION": _PROJECTIONS},
    constants={"lens": "VEC4", "region": "VEC4", "starts": "IVEC3", "stencil": "FLOAT"}
    | dict.fromkeys(("first", "count"), "INT"),
    samplers=_RECEIVING | {"trees": "FLOAT_2D"},
    corner="VEC2",
    results=dict.fromkeys(("result", "lamplight", "whole"), "VEC4"),
)
LIT = ShaderSource(
    "lit",
    ("receiving",),
    options={"PROJECTION": _PROJECTIONS},
    constants={"lens": "VEC4", "region": "VEC4", "count": "INT", "is_linear": "INT"},
    samplers=_RECEIVING | dict.fromkeys(("layer", "shadow", "lamplight", "whole"), "FLOAT_2D"),
    corner="VEC2",
)

# Measuring
CLEAR_WEIGHTS = ShaderSource("clear_weights", constants={"count": "INT"}, written={"weights": "R32UI"})
_CARRYING = ("skin", "skin_depth", "large")
WEIGH, WEIGH_CARRIED = (
    ShaderSource(
        "weigh",
        ("spans", "footprint", "sampling", "carrying"),
        options={"CARRIED": (carried,)},
        constants={"region": "VEC4", "depth_mapping": "VEC3", "parallax": "FLOAT"}
        | dict.fromkeys(("first", "count", "wraps", "is_occluded"), "INT"),
        samplers=dict.fromkeys(("spans", "order", "footprints"), "UINT_2D")
        | dict.fromkeys(("own", "nearer", "occluder", *_CARRYING * carried), "FLOAT_2D"),
        written={"weights": "R32UI"},
    )
    for carried in _SWITCH
)
COVER, COVER_CARRIED = (
    ShaderSource(
        "cover",
        ("carrying",),
        options={"CARRIED": (carried,)},
        constants={"count": "INT", "parallax": "FLOAT"} if carried else {},
        samplers={"own": "FLOAT_2D"} | ({"footprints": "UINT_2D"} if carried else {}),
        updated=dict.fromkeys(("nearer", *_CARRYING * carried), "R32F"),
    )
    for carried in _SWITCH
)
PRUNE = ShaderSource(
    "prune",
    ("spans", "carrying"),
    constants={"least_pixels": "FLOAT", "first": "INT", "count": "INT"},
    samplers=dict.fromkeys(("spans", "order", "weights"), "UINT_2D"),
    written={"footprints": "RGBA32UI"},
)
BACK = ShaderSource(
    "back",
    WEIGH.libraries,
    constants={"region": "VEC4", "wraps": "INT"} | PRUNE.constants,
    samplers=dict.fromkeys(("spans", "order", "footprints"), "UINT_2D")
    | dict.fromkeys(("nearer", "kept"), "FLOAT_2D"),
    updated={"weights": "R32UI"},
)
ELLIPSES, ELLIPSES_OCCLUDED = (
    ShaderSource(
        "ellipses",
        ("spans", "splat", "culling", "footprint", "projection"),
        options={**KEYS.options, "OCCLUDED": (occluded,), "BANDS": (0,)}
        | {name: (getattr(ellipses, name),) for name in ("STEPS_PER_OCTAVE", "ONE_STEP", "PICTURE_STEPS")},
        constants={"region": "VEC4"} | _CAMERA | {"first": "INT", "depth_mapping": "VEC3", "grid": "VEC2"},
        samplers=_SCENE | ({"occluder": "FLOAT_2D"} if occluded else {}),
        written={"words": "R32UI"},
    )
    for occluded in _SWITCH
)
QUANTILES = ShaderSource(
    "quantiles",
    constants={"shares": "VEC3"},
    samplers={"own": "FLOAT_2D", "opacity": "FLOAT_2D"},
    written=dict.fromkeys(("front", "middle", "back"), "RG32F"),
    updated={"nearer": "R32F"},
)
TOTAL = ShaderSource(
    "total",
    ("spans", "carrying"),
    options={
        "CARRIED": _SWITCH,
        "UNKNOWN": (contributions.UNKNOWN,),
        "GRADES_PER_OCTAVE": (contributions.GRADES_PER_OCTAVE,),
        "NEIGHBOURS_PERCENT": (contributions.NEIGHBOURS_PERCENT,),
        "ONE_PIXEL_GRADE": (contributions.ONE_PIXEL_GRADE,),
    },
    constants={"count": "INT"},
    samplers={"spans": "UINT_2D", "weights": "UINT_2D"},
    written={"totals": "R32UI"},
)


def every_variant() -> Iterator[tuple[ShaderSource, dict[str, int]]]:
    """That every back end must have."""
    for source in globals().values():
        if isinstance(source, ShaderSource) and not source.shares_memory:
            for values in product(*source.options.values()):
                yield source, dict(zip(source.options, values, strict=True))
