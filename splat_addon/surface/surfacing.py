"""Hands a surface's steps to the workers."""

import tempfile
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from ..building.build import finest_of
from ..building.opening import open_asset
from ..core.arrays import Array
from ..core.asset import ReadOptions
from ..core.errors import changed
from ..core.regions import Solid
from ..core.rules import Combine, Rule
from ..streaming.jobs import JobPool
from ..streaming.stepper import Stepper, Steps
from .depositing import Depositing
from .grid import CellGrid
from .meshing import Shell, shell_of

_OPENED, _DEPOSITED = 0.02, 0.8
_CUBE = 2.0 * np.indices((2, 2, 2)).reshape(3, -1).T - 1


@dataclass(frozen=True)
class SurfaceWishes:
    region: Array  # takes the cube [-1, 1]^3 to it, in the world
    focus: Array | None  # where cells are to be finest
    resolution: int
    most_faces: int


class Surfacing(Stepper):
    def __init__(
        self,
        location: str,
        matrix: Array,
        rule: Rule,
        wishes: SurfaceWishes,
        options: ReadOptions,
        pool: JobPool,
    ) -> None:
        """`matrix` is file to world."""
        self.shell: Shell | None = None
        self._location, self._matrix, self._wishes, self._options = location, matrix, wishes, options
        self._rule = rule.then((Combine.INTERSECT, Solid(np.linalg.solve(wishes.region, matrix)[:3], False)))
        super().__init__("the scan", pool)

    def _run(self) -> Steps[None]:
        wishes, options = self._wishes, self._options
        (asset,) = yield from self._all(open_asset, [(self._location, options)], _OPENED)
        asset = yield from finest_of(asset, self._pool, options)
        grid = CellGrid.over(
            _CUBE @ wishes.region[:3, :3].T + wishes.region[:3, 3], wishes.resolution, wishes.focus
        )
        depositing = Depositing(asset, self._matrix, self._rule, grid, options)
        ((depositing, jobs),) = yield from self._all(Depositing.jobs, [(depositing,)], _OPENED)
        with tempfile.TemporaryDirectory(
            prefix="splat-stream-surface-", ignore_cleanup_errors=True
        ) as folder:
            calls = [(depositing, chunks, Path(folder, f"{n}.npz")) for n, chunks in enumerate(jobs)]
            yield from self._all(Depositing.run, calls, _DEPOSITED)
            if asset.edition and (yield from self._one(asset.edition.has_changed, options, ())):
                raise changed(asset.name)
            paths = [path for *_, path in calls]
            (self.shell,) = yield from self._all(shell_of, [(paths, grid, wishes.most_faces, asset.name)], 1)
