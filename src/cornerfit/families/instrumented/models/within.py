"""A linear model's rows less their fit on the absorbed levels, on which its other coefficients can be found alone."""

from __future__ import annotations

from collections.abc import Collection
from dataclasses import dataclass, replace

import numpy as np

from cornerfit.engine import layout as groups
from cornerfit.engine.absorb import absorption, levels
from cornerfit.engine.blocks import Block
from cornerfit.engine.dataset import Dataset
from cornerfit.engine.layout import Layout
from cornerfit.engine.passes.groups import GroupSums, joint_key
from cornerfit.inference.meat import CLUSTERS
from cornerfit.numerics import Array

_DESIGNS = ("location", "first", "endogenous")


def _lines(block: Block) -> Array:
    return np.vstack([*(block.designs[role] for role in _DESIGNS), block.net()])


@dataclass(frozen=True)
class Within:
    """`loadings` has each level's coefficient for the columns of x, z and y₂, and last for y."""

    layout: Layout
    loadings: Array
    rank: int

    @staticmethod
    def of(data: Dataset) -> Within:
        width = sum(data.widths[role] for role in _DESIGNS) + 1
        layout = Layout([groups.equation("location", width), *absorption.level_groups(data.widths)])
        squares = data.sum(
            lambda block: levels.bordered(
                layout, block.with_designs(location=_lines(block)), {("location", "location"): 1.0}
            )
        )
        return Within(layout, squares.loadings, squares.system.rank)

    def seen(self, block: Block) -> Block:
        lines = _lines(block)
        for codes in levels.level_codes(self.layout, block):
            lines -= self.loadings.take(codes, axis=0).T
        *designs, y = np.split(lines, np.cumsum([len(block.designs[role]) for role in _DESIGNS]))
        columns = block.columns | {"y": y[0], "location.offset": 0.0}
        return Block(block.size, block.kind, block.designs | dict(zip(_DESIGNS, designs, strict=True)), columns)

    def staged(self, block: Block) -> Block:
        """Only the first stages are so changed, since a second stage that is not linear must fit the levels itself."""
        rest = self.seen(block).designs
        return block.with_designs(first=rest["first"], endogenous=rest["endogenous"])

    def view(self, data: Dataset) -> Dataset:
        return replace(data.map(self.seen), widths={role: data.widths[role] for role in _DESIGNS}).kept()

    def _shares(self, data: Dataset, keys: Collection[str]) -> dict[str, list[Array]]:
        """For each factor and each way of clustering, the share of its level's rows that each cell of the two holds."""
        factors = [group.name for group in self.layout if group.absorbed]
        ways, frequency = [role for role in CLUSTERS if role in keys], data.frequency

        def cells(block: Block) -> dict[tuple[str, str], GroupSums]:
            coded = zip(factors, levels.level_codes(self.layout, block), strict=True)
            copies = block.weighted(np.ones(block.size)) if frequency else np.ones(block.size)
            return {
                (factor, way): GroupSums.of(joint_key(codes, block.columns[way]), np.vstack([copies, copies * codes]))
                for factor, codes in coded
                for way in ways
            }

        shares: dict[str, list[Array]] = {}
        for (factor, _), sums in (data.sum(cells) if ways else {}).items():
            rows, coded = sums.totals()[1]
            codes = np.rint(coded / rows).astype(int)
            shares.setdefault(factor, []).append(rows / np.bincount(codes, rows)[codes])
        return shares

    def crossing(self, data: Dataset, keys: Collection[str]) -> int:
        """How many of the levels cost a sandwich variance. Those of a factor that lies within clusters do not."""
        shares = self._shares(data, keys)
        nested = [g.size for g in self.layout if any(len(way) <= g.size for way in shares.get(g.name, ()))]
        return max(self.rank - sum(nested), 0)

    def gain(self, data: Dataset, keys: Collection[str]) -> float:
        """The variance of a sum of scores over what the levels leave of it in the clusters' own sums.

        A cluster with the share s of a level loses s(1 − s) rows' worth, and so nothing to a level that it holds.
        """
        left, shares = max(data.count() - self.rank, 1), self._shares(data, keys)
        lost = sum(min(float(way @ (1 - way)) for way in ways) for ways in shares.values())
        most = data.count() / left  # that of independent rows
        return min(left / max(left - lost, 1.0), most) if shares else most
