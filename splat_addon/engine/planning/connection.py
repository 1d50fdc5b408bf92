"""The planning worker, from Blender's side: its process, and what it has been told of the chunks."""

import sys
from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any

from ...core.arrays import Array
from ...core.asset import Asset
from ...core.errors import SplatError
from ...core.rules import Rule
from ...streaming.chunk_store import ChunkStore
from ...streaming.worker import CallResult, Worker
from . import server
from .parcels import Parcel, pack
from .protocol import ChunkNews, Plan, PlanRequest

# A worker may be killed for reasons that have nothing to do with its work.
_TRIES_AFTER_DEATH = 3


class Connection:
    def __init__(self, chunks: ChunkStore) -> None:
        self.worker: Worker[Parcel | None] | None = None
        self.awaited: Parcel | None = None  # the request whose answer is wanted
        self._chunks = chunks
        self._told: dict[Asset, dict[int, str]] = {}  # each chunk's fingerprint
        self._told_masks: dict[Asset, dict[str, Mapping[int, Array]]] = {}
        self._rules: dict[int, dict[tuple[Asset, str], Rule]] = {}  # of each view, as it was last sent
        self._deaths = 0

    def start(self) -> None:
        if self.worker is None:
            self.start_afresh()

    def start_afresh(self) -> None:
        """The worker forgets every asset and viewport."""
        try:
            self.worker = self.worker or Worker()
        except OSError as error:
            raise SplatError(f"a worker process could not start ({error.strerror})") from None
        self._told, self._told_masks, self._rules, self.awaited = {}, {}, {}, None
        self._call(None, server.start_afresh)

    def stop(self) -> None:
        if self.worker is not None:
            for _, result in self.worker.receive():
                _discard(result)
            self.worker.stop()
            for parcel in filter(None, self.worker.jobs):
                parcel.discard()
        self.worker = self.awaited = None

    def send(self, request: PlanRequest) -> None:
        self.start()
        used = {p.asset for view in request.views.values() for p in view.inputs.placements}
        new = {self._chunks.of(asset).number: _without_files(asset) for asset in used - self._told.keys()}
        told_rules = self._rules_by_digest()
        self._rules = {number: own for number, own in self._rules.items() if number in request.open_views}
        for number, view in request.views.items():
            self._rules[number] = {(p.asset, r.digest): r for p in view.inputs.placements for r in p.rules}
        rules = {d: None if d in told_rules else rule for d, rule in self._rules_by_digest().items()}
        news = [self._news_of(asset) for asset in used | self._told.keys()]
        self.awaited = pack(request._replace(chunks=news), lambda asset: self._chunks.of(asset).number)
        self._call(self.awaited, server.answer, new, rules, self.awaited)

    def receive(self) -> Plan | None:
        """If the worker has died, nothing is awaited any more."""
        if (worker := self.worker) is None:
            return None
        has_ended, plan, cause = worker.has_ended, None, None
        for parcel, result in worker.receive():
            assert isinstance(result, CallResult)
            if parcel is None or parcel is not self.awaited:
                _discard(result)
            elif result.value is None:
                cause = result
            else:
                named = {chunks.number: asset for asset, chunks in self._chunks.assets.items()}
                plan, self.awaited, self._deaths = (
                    result.value.unpack(named | self._rules_by_digest()),
                    None,
                    0,
                )
        if has_ended and not plan and self.awaited:
            self._deaths += 1
            cause = worker.death() if self._deaths >= _TRIES_AFTER_DEATH else None
        if cause or has_ended:
            self.stop()
        if cause:
            print(f"{cause.crash}:", cause.traceback.rstrip(), sep="\n", file=sys.stderr)
            raise SplatError(f"{cause.crash} while selecting splats")
        return plan

    def _call(self, parcel: Parcel | None, function: Callable[..., Any], *arguments: object) -> None:
        assert self.worker is not None
        self.worker.send(parcel, function, arguments, reports_progress=False)

    def _news_of(self, asset: Asset) -> ChunkNews:
        chunks, told = self._chunks.of(asset), self._told.get(asset, {})
        now = self._told[asset] = {chunk: each.fingerprint for chunk, each in chunks.decoded.items()}
        added = {c: replace(chunks.decoded[c], payload={}) for c in now if now[c] != told.get(c)}
        with_payloads = {chunk for chunk in now if chunks.has_payload(chunk)}
        removed = told.keys() - now.keys()
        return ChunkNews(asset, added, removed, set(chunks.failures), with_payloads, self._new_masks(asset))

    def _new_masks(self, asset: Asset) -> dict[str, dict[int, Array]]:
        digests = {digest for rules in self._rules.values() for own, digest in rules if own is asset}
        told = self._told_masks.get(asset, {})
        now = self._told_masks[asset] = {d: self._chunks.of(asset).masks_by_chunk(d) for d in digests}
        return {
            digest: {chunk: own for chunk, own in masks.items() if own is not told.get(digest, {}).get(chunk)}
            for digest, masks in now.items()
        }

    def _rules_by_digest(self) -> dict[str, Rule]:
        return {digest: rule for rules in self._rules.values() for (_, digest), rule in rules.items()}


def _without_files(asset: Asset) -> Asset:
    chunks: Any = [None] * len(asset.chunks)
    return Asset(
        asset.name,
        asset.format,
        chunks,
        asset.layout,
        asset.environment,
        asset.has_dense_splats,
        asset.is_linear,
    )


def _discard(result: CallResult | float) -> None:
    if isinstance(result, CallResult) and result.value:
        result.value.discard()
