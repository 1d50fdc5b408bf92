"""From a path or URL to an asset, of whatever format."""

from collections.abc import Callable
from dataclasses import replace

from ..core.asset import Asset, ReadOptions, Upright
from ..formats import opening as formats
from ..formats.flat.scan import FlatFile
from ..streaming.decoding import load
from ..survey.outline import Outline, outline_of
from ..survey.sample import sample_of
from .steps import survey


def open_asset(location: str, options: ReadOptions, progress: Callable[[float], None]) -> Asset:
    """A flat file gives its build if there is one, and otherwise a preview. Raises only SplatError."""
    found = formats.open_asset(location, options)
    return survey(found, options, progress) if isinstance(found, FlatFile) else found


def outline(
    asset: Asset,
    options: ReadOptions,
    up_axis: str | None,
    with_view: bool,
    progress: Callable[[float], None],
) -> Outline:
    """With no `up_axis`, one is chosen."""
    sample = sample_of(asset, lambda source: load(source, options), progress)
    upright = Upright(up_axis, is_stated=True) if up_axis else asset.upright
    return replace(outline_of(sample, upright, with_view), anchor=asset.anchor)


def open_with_outline(
    location: str,
    options: ReadOptions,
    up_axis: str | None,
    with_view: bool,
    progress: Callable[[float], None],
) -> tuple[Asset, Outline]:
    asset = open_asset(location, options, progress)
    return asset, outline(asset, options, up_axis, with_view, progress)
