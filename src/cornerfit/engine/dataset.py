"""All the blocks of one estimation."""

from __future__ import annotations

from collections.abc import Callable, Collection, Hashable, Iterable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np

from cornerfit.engine import blocks
from cornerfit.engine.basis import Basis
from cornerfit.engine.blocks import Block
from cornerfit.engine.parameter_map import ParameterMap
from cornerfit.engine.passes.parts import LocalParts, Parts
from cornerfit.engine.sampling import Sampling
from cornerfit.numerics import Array

MAX_ITERATIONS = 200
_GOLDEN = 0.6180339887498949
_MOST_THINNED = 100_000
_THREAD_ROWS = 35_000  # of a subsample, from which a thread pays
_PARTITIONS_SAMPLED = 12
TALLY = "tally"
BlockSum = Callable[[Block], Any]


class Preview(NamedTuple):
    """Some rows of a streamed table, and the named sums over all rows that an earlier pass has taken."""

    rows: Dataset
    sums: Mapping[Hashable, Any]


class Shortcuts(NamedTuple):
    """What spares work on `blocks` that are built on each pass. None of it holds for blocks derived from those."""

    blocks: Parts[Block]
    of_kinds: Callable[[Collection[int]], Parts[Block]]  # the same, with designs only for some kinds of row
    preview: Preview | None


@dataclass(frozen=True)
class Dataset:
    """What an estimator sees. `widths` gives each design's number of columns, and `bases` its change of coordinates."""

    blocks: Parts[Block]
    widths: dict[str, int]
    bases: dict[str, Basis] = field(default_factory=dict)
    maxiter: int = MAX_ITERATIONS
    frequency: bool = False  # whether a weight counts rows, where a sampling weight only scales them
    borrowed: bool = False  # a view, whose blocks `rebased` must leave alone
    shortcuts: Shortcuts | None = None
    constraints: ParameterMap | None = None  # on the model being fitted; a subsample or a resample inherits them
    sampling: Sampling | None = None  # a survey's design, which also counts what these rows lack
    _known: dict[Any, Any] = field(default_factory=dict, init=False, repr=False)

    @property
    def _shortcuts(self) -> Shortcuts | None:
        return self.shortcuts if self.shortcuts and self.shortcuts.blocks is self.blocks else None

    @property
    def preview(self) -> Preview | None:
        return self._shortcuts.preview if self._shortcuts else None

    def sum(self, function: Callable[[Block], Any], kinds: Collection[int] | None = None, name: Hashable = None) -> Any:
        """The sum of `function` over the blocks, or over those of some kinds; None if there are none.

        It takes no pass if the preview has a sum of this `name`.
        """
        if (preview := self.preview) is not None:
            self._known[TALLY] = preview.sums[TALLY]
            if name in preview.sums:
                return preview.sums[name]

        def chosen(block: Block) -> Any:
            return function(block) if kinds is None or block.kind in kinds else None

        source = self._shortcuts.of_kinds(kinds) if kinds is not None and self._shortcuts else self.blocks
        if TALLY in self._known:
            return source.sum(chosen)
        # The first pass also counts the rows, since a pass over files is dear.
        both = source.sum(lambda block: (chosen(block), tally_of(block)))
        total, self._known[TALLY] = both or (None, {})
        return total

    @property
    def tally(self) -> dict[int, tuple[int, float]]:
        """The number of rows of each kind, and their weight."""
        if TALLY not in self._known:
            self.sum(lambda block: None, name=TALLY)
        tally: dict[int, tuple[int, float]] = self._known[TALLY]
        return tally

    @property
    def rows(self) -> int:
        return sum(rows for rows, _ in self.tally.values())

    def weight(self, kinds: Collection[int] | None = None) -> float:
        return sum(weight for kind, (_, weight) in self.tally.items() if kinds is None or kind in kinds)

    def count(self, kinds: Collection[int] | None = None) -> int:
        """Observations: rows, or their total frequency."""
        return round(sum(both[self.frequency] for kind, both in self.tally.items() if kinds is None or kind in kinds))

    def gram(self, equation: str, kinds: Collection[int] | None = None, outcome: str | None = None) -> Array:
        """The weighted Gram matrix of a design, with the `outcome` column (less its offset) last if one is named."""
        key, function = named_gram(equation, kinds, outcome)
        if key not in self._known:
            total = self.sum(function, kinds, key)
            width = self.widths[equation] + (outcome is not None)
            self._known[key] = np.zeros((width, width)) if total is None else total
        matrix: Array = self._known[key]
        return matrix

    def expand(self, function: Callable[[Block], Iterable[Block]], **widths: int) -> Dataset:
        """Blocks derived from these on each pass. `widths` are those of new or changed designs."""
        return replace(self, blocks=self.blocks.expand(function), widths=self.widths | widths)

    def map(self, function: Callable[[Block], Block], **widths: int) -> Dataset:
        return self.expand(lambda block: [function(block)], **widths)

    def only(self, kinds: Collection[int]) -> Dataset:
        return self.expand(lambda block: [block] if block.kind in kinds else [])

    def kept(self) -> Dataset:
        return replace(self, blocks=self.blocks.kept())

    def holding(self, held: Iterable[Block]) -> Dataset:
        """A dataset like this one, of a few blocks in memory."""
        return replace(self, blocks=LocalParts([list(held)]))

    def constrained(self, constraints: ParameterMap | None) -> Dataset:
        """The same rows under other constraints. An auxiliary fit, such as one for starting values, takes None."""
        if constraints is self.constraints:
            return self
        same = replace(self, constraints=constraints)
        same._known.update(self._known)
        return same

    def seen_in(self, equation: str, basis: Basis) -> Dataset:
        """This dataset with one equation in new coordinates, worked out on each pass."""
        if basis.trivial:
            same = replace(self, bases=self.bases | {equation: basis})
            same._known.update(self._known)
            return same
        moved = self.expand(lambda block: basis.apply(block, equation), **{equation: basis.size})
        return replace(moved, bases=self.bases | {equation: basis})

    def rebased(self, equation: str, basis: Basis) -> Dataset:
        """As `seen_in`, but worked out once. To spare memory this uses up the old dataset and all views of it."""
        moved = self.seen_in(equation, basis)
        return moved if basis.trivial or self.borrowed else replace(moved, blocks=moved.blocks.kept(consume=True))

    def spread(self, partitions: int) -> Dataset:
        """The first blocks of a few partitions; itself if a subset has left no rows in those."""
        some = replace(self, blocks=self.blocks.spread(partitions))
        some = some.kept() if some.blocks.resident else some  # so that counting the rows does not build them twice
        return some if some.rows else self

    def thinned(self, rows: int, kinds: Collection[int] | None = None) -> Dataset:
        """About `rows` rows from all over the data, weighted to stand for the whole; itself if it is not much larger.

        A rare kind of row is thinned less, kinds outside `kinds` may be left out, and entities stay whole.
        """
        wanted = [kind for kind in self.tally if kinds is None or kind in kinds]
        total = sum(self.tally[kind][0] for kind in wanted)
        if total < 3 * rows:
            return self
        rows = max(rows, min(total // 100, _MOST_THINNED))  # on long data a closer start saves a whole pass
        some = self if self.blocks.resident else self.preview.rows if self.preview else self.spread(_PARTITIONS_SAMPLED)
        source, seen = some.blocks, some.tally
        steps = {kind: max(1.0, size * len(wanted) / rows) for kind, (size, _) in seen.items() if kind in wanted}
        drawn = source.sum(lambda block: [_thin(block, steps[block.kind])] if block.kind in steps else [])
        held = []
        for kind in sorted(steps):
            own = [block for block in drawn if block.kind == kind]
            if size := sum(block.size for block in own):
                factor = self.tally[kind][1] / sum(block.total_weight for block in own)
                for some_blocks in np.array_split(np.arange(len(own)), min(max(size // _THREAD_ROWS, 1), len(own))):
                    block = blocks.join([own[position] for position in some_blocks])
                    held += [block.assign(weight=block.weighted(np.full(block.size, factor)))] if block.size else []
        return replace(self, blocks=LocalParts.of(held)) if rows >= 2 * _THREAD_ROWS else self.holding(held)


def tally_of(block: Block) -> dict[int, tuple[int, float]]:
    return {block.kind: (block.size, block.total_weight)}


def named_gram(equation: str, kinds: Collection[int] | None, outcome: str | None) -> tuple[Hashable, BlockSum]:
    def of_block(block: Block) -> Array | None:
        wanted = kinds is None or block.kind in kinds
        return blocks.gram(stacked(block, equation, outcome), block.weight) if wanted else None

    return (equation, None if kinds is None else tuple(kinds), outcome), of_block


def stacked(block: Block, equation: str, outcome: str | None) -> list[Array]:
    design = block.designs[equation]
    return [design] if outcome is None else [design, block.net(outcome, equation)]


def _thin(block: Block, step: float) -> Block:
    if "entity" in block.columns:
        turns = block.columns["entity"] % 1_000_003 * _GOLDEN
        return block.take(np.flatnonzero((turns - np.floor(turns)) * step < 1))
    # An irrational jitter, since a plain stride would see one period only of sorted panel data.
    counter = np.arange(np.ceil(block.size / step))
    rows = ((counter + (counter * _GOLDEN) % 1) * step).astype(np.intp)
    return block.take(rows[rows < block.size])
