"""Averages of row quantities over a population, by group and at chosen values, with their gradients."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from cornerfit.answers.effects.condensed import Axes, Cloud, Condensed, TooCoarseError, condense
from cornerfit.answers.effects.quantities import Quantities, Quantity, Slope
from cornerfit.answers.effects.totals import Totals
from cornerfit.answers.rows.predictor import Predictor
from cornerfit.answers.rows.rows import Rows, Setting
from cornerfit.data.formula.absorbed import Absorbed
from cornerfit.data.formula.conditions import truth
from cornerfit.data.formula.expression import Expression
from cornerfit.data.formula.levels import Seen
from cornerfit.data.sample.sample import Sample
from cornerfit.data.sample.survey_design import design_columns, design_variables
from cornerfit.data.tables.frame import Column, Frame, Text
from cornerfit.data.variables.catalogue import Catalogue, numbers
from cornerfit.engine.blocks import INSIDE, Block
from cornerfit.engine.dataset import Dataset
from cornerfit.engine.estimate import Scores
from cornerfit.engine.passes import workers
from cornerfit.engine.passes.parts import Parts, add
from cornerfit.errors import CornerfitError
from cornerfit.inference.meat import meat
from cornerfit.numerics import Array, Integers, Mask, jet
from cornerfit.numerics.codes import rows_by_code
from cornerfit.numerics.jet import Jet

_MANY_QUANTITIES = 40  # each has an overhead in every frame
_LONGER_BY_GROUP = 16  # so has each group, and only one group's design is built at a time
MAX_GROUPS = 500
Key = tuple[Any, ...]


class _Place(NamedTuple):
    """A cloud's first line among the totals, the numbers of its setting and its piece, and its axes."""

    line: int
    setting: int
    piece: int
    axes: Axes


Clouds = dict[_Place, Cloud]
_Line = tuple[list[Any], Array]


class Averages(NamedTuple):
    """Estimates and gradients for each (group, setting, quantity), in that order."""

    groups: list[Key]
    estimates: Array
    gradients: Array
    weights: Array  # of the rows in each average
    known: Mask  # whether it has such rows, and is identified in all of them
    skips: Mask  # whether some rows are no part of it
    certain: Mask  # whether all the others are predicted perfectly
    rows: int
    unsure: Array | None = None  # the covariance that they have even if the parameters are known


@dataclass(frozen=True)
class Averaging:
    """`settings` are the combinations of values to fix; `at_mean` takes one row of means in place of the average."""

    predictor: Predictor
    catalogue: Catalogue
    quantities: Quantities
    weights: str | None
    by: tuple[str, ...] = ()
    settings: Sequence[Mapping[str, Column]] = ({},)
    at_mean: bool = False
    subset: Expression | None = None

    @property
    def variables(self) -> list[str]:
        picking = self.subset.variables if self.subset else ()
        return [*self.predictor.variables, *self.by, *filter(None, [self.weights]), *picking]

    def asked_about(self, frame: Frame) -> Frame:
        """The rows that are in some average."""
        frame = frame.where(frame.complete([*self.predictor.variables, *self.by]))
        return frame if self.subset is None else frame.where(truth(self.subset, frame, "subset") == 1)

    @property
    def _longer(self) -> int:
        return 3 if self.quantities.count > _MANY_QUANTITIES else 1

    def frames(self, sample: Sample, more: Sequence[str] = (), longer: int = 1) -> Parts[Frame]:
        needed = [*self.predictor.variables, *self.by]
        frames = sample.frames([*self.variables, *more], self._longer * longer)
        # The estimation rows are complete, but for an equation that they do not enter and columns outside the model.
        doubtful = needed if sample.request.partial else self.by
        return frames.expand(lambda frame: [kept] if (kept := frame.where(frame.complete(doubtful))).size else [])

    def groups_in(self, frame: Frame) -> Iterator[tuple[Key, Integers | slice, Frame]]:
        """Each group's key, positions and rows, within the subset."""
        inside = None if self.subset is None else np.flatnonzero(truth(self.subset, frame, "subset") == 1)
        if inside is not None and not (frame := frame.take(inside)).size:
            return
        if not self.by:
            yield (), slice(None) if inside is None else inside, frame
            return
        texts = [Text.of(frame.columns[name]) for name in self.by]
        codes = np.ravel_multi_index([text.codes for text in texts], [len(text.labels.index) for text in texts])
        groups = [rows for _, rows in rows_by_code(codes)]
        if len(groups) > MAX_GROUPS:
            raise CornerfitError(f"by={list(self.by)} makes more than {MAX_GROUPS} groups. Use a coarser column.")
        for rows in groups:
            key = tuple(text.labels.values[text.codes[rows[0]]] for text in texts)
            yield key, rows if inside is None else inside[rows], frame.take(rows)

    def weight_in(self, frame: Frame) -> Array | None:
        return frame.numbers(self.weights) if self.weights else None

    def rows_in(self, frame: Frame, pinned: bool = True, make: Callable[..., Rows] = Rows) -> Iterator[Rows]:
        for setting in self.settings:
            changed = frame.assign(self.catalogue.follow(frame, setting))
            yield make(replace(self.predictor, averaged=True), changed, pinned, frame if setting else None)

    def _totals(self, frame: Frame, pinned: bool = True, all_rows: float = 0.0) -> tuple[Array, Clouds]:
        """A line of `_lines` for each quantity. Those of the pieces that went into a cloud are left to be added."""
        weight, lines, clouds = self.weight_in(frame) if pinned else None, list[Array](), Clouds()
        for setting, rows in enumerate(self.rows_in(frame, pinned)):
            sums, own = Totals(rows, weight), list[_Line]()
            for number, (compute, shift) in enumerate(self.quantities.pieces):
                if shift and all_rows and (found := condense(rows, shift, weight, frame, all_rows)):
                    clouds[_Place(sum(map(len, lines)) + len(own), setting, number, found[0])] = found[1]
                    own += _lines(sums, [Quantity(Jet.of(0.0))]) * shift.quantities
                else:
                    own += _lines(sums, compute(rows))
            lines.append(_finished(sums, own))
        return np.concatenate(lines), clouds

    def _with_clouds(self, totals: Array, clouds: Clouds, known: dict[tuple[int, int], dict[str, Setting]]) -> Array:
        """`known` keeps each level's columns, which are constants, for the next clouds."""
        for (line, setting, number, axes), cloud in clouds.items():
            (example,) = replace(self, settings=[self.settings[setting]]).rows_in(cloud.example)
            compute, shift = self.quantities.pieces[number]
            assert shift is not None
            rows = Condensed(example, shift, axes, cloud, known.setdefault((setting, number), {}))
            sums, own = Totals(rows, rows.weight), []
            for done, quantity in enumerate(compute(rows), 1):
                rows.require_smooth(counted(quantity).value)
                own += _lines(sums, [quantity])
                workers.report(done, shift.quantities, "Levels")
            found = _finished(sums, own)
            found[:, 1:4] = 0.0  # the frames have counted their rows and weights
            totals[line : line + len(found)] += found
        return totals

    def _sums(self, frame: Frame, all_rows: int, at_once: int) -> Any:
        sums: dict[Key, Any] = {}
        for key, _, group in self.groups_in(frame):
            like_these = all_rows * group.size / frame.size
            for some in group.slices(at_once):
                found = self._moments(some) if self.at_mean else self._totals(some, True, like_these)
                sums[key] = add(sums.get(key), (some.size, found))
        return sums, {name: Seen.of(Text.of(frame.columns[name])) for name in self.by}

    def _moments(self, frame: Frame) -> tuple[float, dict[tuple[str, str], Any]]:
        """Sums of the numeric variables, and of the factors that have no value at a mean: categories take shares."""
        predictor, weight = self.predictor, self.weight_in(frame)
        weight = np.ones(frame.size) if weight is None else weight
        if predictor.separations or predictor.relations:  # such rows have no index to speak of
            rows = Rows(predictor, frame)
            weight = weight * ~(rows.status.certain | rows.without_amount)
        worded = {
            name
            for name, column in frame.columns.items()
            if isinstance(column, Text) and column.stray_word() is not None
        }
        worded |= {
            name for name, column in frame.columns.items() if getattr(column, "dtype", np.dtype(float)).kind == "M"
        }
        sums: dict[tuple[str, str], Any] = {
            ("variable", name): weight @ frame.numbers(name) for name in predictor.variables if name not in worded
        }
        for factor in (factor for role in predictor.designs for factor in predictor.recipe.designs[role].factors):
            if factor.levels is not None:
                sums["factor", factor.expression.text] = np.bincount(
                    factor.positions(frame), weight, len(factor.levels)
                )
            elif worded & set(factor.expression.variables):
                sums["factor", factor.expression.text] = np.array(
                    [weight @ c.value for c in factor.columns(frame, False)]
                )
        for key in (dummies := self.catalogue.level_dummies):
            sums["factor", key] = weight @ numbers(frame, dummies, key)
        for design in predictor.recipe.designs.values():
            if isinstance(design, Absorbed):
                sums["factor", f"absorb={design.column}"] = design.matrix(frame).dot(weight)
        return float(weight.sum()), sums

    def _at_mean(self, weight: float, sums: dict[tuple[str, str], Any]) -> Array:
        if not weight:
            return np.zeros((len(self.settings) * self.quantities.count, 5 + self.predictor.layout.size))
        means: dict[str, Column] = {
            name: np.array([total / weight]) for (kind, name), total in sums.items() if kind == "variable"
        }
        frame = Frame(1, means, {name: total / weight for (kind, name), total in sums.items() if kind == "factor"})
        at_shares = {curve.variable for curve in self.catalogue.level_dummies.values()}
        free = {name: mean for name, mean in means.items() if name not in {*self.catalogue.links, *at_shares}}
        return self._totals(frame.assign(self.catalogue.follow(frame, free)), pinned=False)[0]

    def over(self, sample: Sample) -> Averages:
        try:
            return self._over(sample, sample.rows)
        except TooCoarseError:
            return self._over(sample, 0)

    def _over(self, sample: Sample, all_rows: int) -> Averages:
        """Grids may stand for the rows if `all_rows` makes that pay."""
        frames = self.frames(sample, longer=_LONGER_BY_GROUP if self.by else 1)
        at_once = self._longer * sample.recipe.frame_rows
        found = frames.sum(lambda frame: self._sums(frame, all_rows, at_once))
        if found is None or not found[0]:
            raise CornerfitError("No row has all the columns that this answer needs.")
        sums, seen = found
        ranks = [{level: i for i, level in enumerate(seen[name].levels)} for name in self.by]
        groups = sorted(sums, key=lambda key: [rank[level] for rank, level in zip(ranks, key, strict=True)])
        finish = self._at_mean if self.at_mean else partial(self._with_clouds, known={})
        totals = np.concatenate([finish(*sums[key][1]) for key in groups])
        unknown, skipped, in_doubt, weights = totals[:, :4].T
        known = (unknown == 0) & (weights > 0)
        means = np.where(known[:, None], totals[:, 4:] / np.where(known, weights, 1.0)[:, None], 0.0)
        rows = sum(sums[key][0] for key in groups)
        return Averages(groups, means[:, 0], means[:, 1:], weights, known, skipped > 0, in_doubt == 0, rows)

    def at_parameters(self, values: Array) -> Averaging:
        return replace(self, predictor=replace(self.predictor, values=values))

    def sampling_covariance(self, sample: Sample, averages: Averages, keys: Mapping[str, str]) -> Array:
        """The covariance that the averages owe to which rows were drawn, under the fit's clusters and strata."""
        estimates = averages.estimates.reshape(len(averages.groups), -1)
        weights = np.where(averages.known, averages.weights, np.inf).reshape(estimates.shape)
        request = sample.request
        position = {key: i for i, key in enumerate(averages.groups)}

        def deviations(frame: Frame) -> Block:
            matrix = np.zeros((*estimates.shape, frame.size))
            for key, where, group in self.groups_in(frame):
                i, found = position[key], (q for rows in self.rows_in(group) for q in self.quantities.compute(rows))
                for out, quantity, estimate, weight in zip(matrix[i], found, estimates[i], weights[i], strict=True):
                    out[where] = np.where(quantity.skipped, 0.0, counted(quantity).value - estimate) / weight
            columns = design_columns(frame, request)
            columns |= {"weight": self.weight_in(frame)} if self.weights else {}
            return Block(frame.size, INSIDE, {"deviations": matrix.reshape(-1, frame.size)}, columns)

        blocks = self.frames(sample, design_variables(request)).map(deviations)
        data = Dataset(blocks, {}, frequency=request.frequency, sampling=sample.sampling)
        return meat(data, lambda block: Scores(block.designs["deviations"]), frozenset(keys)).matrix


def _lines(sums: Totals, quantities: Iterable[Quantity]) -> list[_Line]:
    """For each quantity: the rows that are unknown, skipped and in doubt, the weight used, its sum and gradient."""
    lines, in_doubt, whole = [], ~sums.rows.status.certain, sums.block.total_weight
    for quantity in quantities:
        share = 1.0 - quantity.skipped
        unknown, skipped = np.count_nonzero(quantity.unknown * share), np.count_nonzero(quantity.skipped)
        used = sums.block.total(np.broadcast_to(share, sums.block.size)) if skipped else whole
        total = sums.add(counted(quantity) if unknown or skipped else quantity.value)
        lines.append(([unknown, skipped, np.count_nonzero(in_doubt * share), used], total))
    return lines


def _finished(sums: Totals, lines: Sequence[_Line]) -> Array:
    sums.finish()
    return np.hstack([np.array(part, float) for part in zip(*lines, strict=True)])


def counted(quantity: Quantity) -> Jet:
    void, value = quantity.unknown | quantity.skipped, quantity.value
    value = value.whole() if isinstance(value, Slope) else value
    return jet.where(void, 0.0, value) if np.any(void) else value


def grid(at: Mapping[str, Any]) -> tuple[list[str], list[dict[str, Any]]]:
    """The variables given as lists, and every combination of the values."""
    listed = [name for name, values in at.items() if np.ndim(values) > 0]
    choices = [list(values) if name in listed else [values] for name, values in at.items()]
    if not all(choices):
        raise CornerfitError("A list in at= is empty. Give it at least one value.")
    return listed, [dict(zip(at, values, strict=True)) for values in itertools.product(*choices)]
