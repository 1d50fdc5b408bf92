"""The planning worker's state: a copy of the chunks' metadata, the pool's table and every session."""

import time
from collections.abc import Collection, Mapping
from copy import deepcopy

import numpy as np

from ...core.arrays import Array
from ...core.asset import Asset
from ...core.errors import SplatError
from ...core.rules import Rule
from ...streaming.chunk_records import ChunkRecords, take_stale
from ..page_pool import PagePool
from .parcels import Parcel, pack
from .protocol import ChunkNews, Plan, PlanRequest, Resize, Store, ViewPlan
from .view_planner import ViewPlanner


class CopiedChunks(ChunkRecords):
    _failed: Collection[int] = ()
    _with_payloads: Collection[int] = ()

    @property
    def failures(self) -> Collection[int]:
        return self._failed

    def has_payload(self, chunk: int) -> bool:
        return chunk in self._with_payloads

    def update(self, news: ChunkNews) -> None:
        for chunk in news.removed:
            self.unload(chunk)
        for chunk, decoded in news.added.items():
            # Its arrays would otherwise keep the request's file open.
            self.add(chunk, deepcopy(decoded))
        for digest in self.masks.keys() - news.masks.keys():
            self.set_masks(digest, None)
        for digest, new in news.masks.items():
            if new:
                self.set_masks(digest, {**self.masks_by_chunk(digest), **deepcopy(new)})
        if set(news.failed) != set(self._failed):
            self._index = None
        self._failed, self._with_payloads = news.failed, news.with_payloads


class PlanningServer:
    """It is its pool's `Slots`: what that does to them, it records as commands."""

    def __init__(self) -> None:
        self.assets: dict[Asset, CopiedChunks] = {}
        self.rules: dict[str, Rule] = {}
        self.views: dict[int, ViewPlanner] = {}
        self._pool = PagePool(self, self.assets)
        self._commands: list[Resize | Store] = []

    def plan(self, request: PlanRequest) -> Plan:
        started, self._commands = time.perf_counter(), []
        for news in request.chunks:
            self.assets[news.asset].update(news)
        for number in self.views.keys() - set(request.open_views):
            self.views.pop(number).release()
        if request.slots is not None:
            self.note_stale_chunks()
            self._pool.residency.restore(request.slots)
            for view in self.views.values():
                view.release()
        plans = {}
        for number, own in request.views.items():
            view = self.views[number] = self.views.get(number) or ViewPlanner(self._pool, self.assets)
            try:
                view.select(own, request.is_urgent)
            except SplatError as error:
                plans[number] = ViewPlan(error=str(error))
        for number in request.views.keys() - plans.keys():
            try:
                plans[number] = self.views[number].plan(request.views[number].inputs, request.is_urgent)
            except SplatError as error:
                plans[number] = ViewPlan(error=str(error))
        return Plan(self._commands, plans, time.perf_counter() - started)

    def resize(self, slots: int, keeps_pages: bool) -> None:
        self._commands.append(Resize(slots, keeps_pages))

    def store(self, keys: Array, slots: Array) -> Array:
        self._commands.append(Store(keys, slots))
        return np.ones(len(keys), bool)

    def note_stale_chunks(self) -> list[int]:
        return take_stale(self.assets.values())


server = PlanningServer()


def start_afresh() -> None:
    global server
    server = PlanningServer()


def answer(new_assets: Mapping[int, Asset], rules: Mapping[str, Rule | None], parcel: Parcel) -> Parcel:
    """`rules` are all that are in use; None stands for one that was sent before."""
    server.rules = {digest: rule or server.rules[digest] for digest, rule in rules.items()}
    server.assets.update({asset: CopiedChunks(asset, number) for number, asset in new_assets.items()})
    named: dict[int | str, Asset | Rule] = {chunks.number: asset for asset, chunks in server.assets.items()}
    named.update(server.rules.items())
    return pack(server.plan(parcel.unpack(named)), lambda asset: server.assets[asset].number)
