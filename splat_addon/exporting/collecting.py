"""Copies files into a new folder, which appears whole or not at all."""

import glob
import os
import shutil
from collections.abc import Callable, Mapping
from pathlib import Path

from ..core.asset import Asset, ReadOptions
from ..core.errors import SplatError, printable
from ..formats.edition import LocalEdition
from ..formats.opening import open_asset
from ..streaming.jobs import JobPool
from ..streaming.stepper import Stepper, Steps
from .destination import Destination
from .gathering import with_all_tiles

_FILES_PER_JOB = 64


class Collecting(Stepper):
    def __init__(
        self,
        folder: str,
        scans: Mapping[str, Path],
        others: Mapping[str, Path],
        finish: Callable[[Path, dict[str, Path]], None],
        options: ReadOptions,
        pool: JobPool,
    ) -> None:
        """`scans` have a folder each, and `others` a file, relative to `folder`.

        `finish` is given the folder before it is renamed, and where in it each scan is to be opened.
        """
        self._destination = Destination.of(Path(folder))
        self._scans, self._others, self._finish, self._options = scans, others, finish, options
        super().__init__(self._destination.name, pool)

    def _run(self) -> Steps[None]:
        destination = self._destination
        with destination.writing():
            if destination.path.exists() and any(destination.path.iterdir()):
                raise SplatError(f"{self.name}: it is not empty: name a new folder")
        try:
            copies, opened = list(self._others.items()), {}
            found = yield from self._all(_files_of, [(each, self._options) for each in self._scans], 0.02)
            for (location, home), files in zip(self._scans.items(), found, strict=True):
                root = os.path.commonpath(
                    [
                        location if os.path.isdir(location) else os.path.dirname(location),
                        *map(os.path.dirname, files),
                    ]
                )
                copies += [(file, home / os.path.relpath(file, root)) for file in files]
                opened[location] = home / os.path.relpath(location, root)
            calls = [
                (copies[at : at + _FILES_PER_JOB], destination)
                for at in range(0, len(copies), _FILES_PER_JOB)
            ]
            yield from self._all(_copy, calls, 1)
            with destination.writing():
                destination.made.mkdir(parents=True, exist_ok=True)
                self._finish(destination.made, opened)
                if destination.path.exists():
                    destination.path.rmdir()
            destination.publish()
        finally:
            destination.clean_up()


def _files_of(location: str, options: ReadOptions, _progress: object) -> list[str]:
    asset = open_asset(location, options)
    if isinstance(asset, Asset):
        asset = with_all_tiles(asset, options)
    assert isinstance(asset.edition, LocalEdition)
    files = set(asset.edition.stamps)
    for chunk in getattr(asset, "chunks", ()):
        if missing := next((path for path in chunk.local_paths if not os.path.isfile(path)), None):
            raise SplatError(f"{printable(missing)}: it is missing")
    # A loose SOG's images may also be PNGs.
    for folder in {os.path.dirname(file) for file in files if file.lower().endswith("meta.json")}:
        files.update(glob.glob(os.path.join(glob.escape(folder), "*.[pP][nN][gG]")))
    return sorted(files)


def _copy(
    copies: list[tuple[str, Path]], destination: Destination, progress: Callable[[float], None]
) -> None:
    for done, (source, copy) in enumerate(copies):
        progress(done / len(copies))
        with destination.writing():
            (destination.made / copy).parent.mkdir(parents=True, exist_ok=True)
            (shutil.copytree if os.path.isdir(source) else shutil.copyfile)(source, destination.made / copy)
