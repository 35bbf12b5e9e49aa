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

    def crossing(self, data: Dataset, keys: Collection[str]) -> int:
        """How many of the levels cost a sandwich variance. Those of a factor that lies within clusters do not."""
        factors = {group.name: group.size for group in self.layout if group.absorbed}
        ways = [role for role in CLUSTERS if role in keys]

        def cells(block: Block) -> dict[tuple[str, str], GroupSums]:
            coded = zip(factors, levels.level_codes(self.layout, block), strict=True)
            ones = np.ones((1, block.size))
            return {
                (factor, way): GroupSums.of(joint_key(codes, block.columns[way]), ones)
                for factor, codes in coded
                for way in ways
            }

        found = data.sum(cells) if ways else {}
        nested = {factor for (factor, _), sums in found.items() if len(sums.totals()[0]) <= factors[factor]}
        return max(self.rank - sum(factors[factor] for factor in nested), 0)
