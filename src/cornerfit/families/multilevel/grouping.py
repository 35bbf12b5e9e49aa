"""What the data say of a formula's groups: whether they nest, and whether they can tell its effects apart."""

from __future__ import annotations

import functools
import itertools
from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from cornerfit.data.sample.sample import Sample
from cornerfit.data.tables.frame import Frame
from cornerfit.data.tables.table import Table, View
from cornerfit.engine import blocks
from cornerfit.engine.blocks import Block
from cornerfit.engine.dataset import Dataset
from cornerfit.engine.passes.groups import joint_key
from cornerfit.errors import CornerfitError, InapplicableError
from cornerfit.families.multilevel.integration.integrand import KIND, WITHIN, Groups
from cornerfit.families.multilevel.model import Multilevel
from cornerfit.numerics import Array, Integers

Factor = tuple[str, ...]


def name_of(factor: Factor) -> str:
    return ":".join(factor)


def keys_of(frame: Frame, factor: Factor) -> Integers:
    return functools.reduce(joint_key, map(frame.keys, factor))


def with_joint_factors(table: Table, factors: Sequence[Factor]) -> Table:
    """With a column for each factor that is made of several."""
    joint = {name_of(factor): factor for factor in factors if len(factor) > 1}
    if not joint:
        return table
    reads = [column for factor in joint.values() for column in factor]
    return View(table, lambda f: f.assign({name: keys_of(f, of) for name, of in joint.items()}), reads, list(joint))


def arrangement(sample: Sample, factors: Sequence[Factor]) -> tuple[dict[Factor, int], bool]:
    """The factors from the one with the fewest groups, with their numbers, and whether each lies within the last."""
    if len(factors) == 1:
        return {factors[0]: 0}, True
    pairs = list(itertools.combinations(factors, 2))

    def distinct(frame: Frame) -> dict[Any, list[Integers]]:
        keys = {factor: keys_of(frame, factor) for factor in factors}
        joint = {frozenset(two): joint_key(keys[two[0]], keys[two[1]]) for two in pairs}
        return {name: [pd.unique(values)] for name, values in itertools.chain(keys.items(), joint.items())}

    found = sample.frames([column for factor in factors for column in factor]).sum(distinct)
    counts = {name: len(pd.unique(np.concatenate(keys))) for name, keys in found.items()}
    for one, other in pairs:
        if counts[one] == counts[other] == counts[frozenset((one, other))] > 1:
            raise CornerfitError(
                f"{name_of(one)} and {name_of(other)} divide the rows into the same groups, so their effects cannot be "
                "told apart. Use one of them."
            )
    ordered = sorted(factors, key=lambda factor: (counts[factor], factor))
    nested = all(counts[frozenset(two)] == counts[two[1]] for two in itertools.pairwise(ordered))
    return {factor: counts[factor] for factor in ordered}, nested


def examined(model: Multilevel, data: Dataset, weights: Sequence[str]) -> dict[str, list[int]]:
    """Each factor's number of groups, and their fewest and most rows. `weights` are the levels', as they were given."""
    plan, frequency = model.plan(), data.frequency
    slopes = [(c, effect) for c in model.components for effect in c.effects if not effect.is_intercept]

    def look(block: Block) -> tuple[Any, ...]:
        groups = Groups(plan, block)

        def varies(values: Array, level: int, tolerance: float = 0.0) -> int:
            firsts = values[groups.firsts[level]][groups.codes[level]]
            return int(np.count_nonzero(np.abs(values - firsts) > tolerance * np.abs(firsts)))

        copies = block.weight if frequency else None
        sizes = [np.bincount(codes) for codes in groups.codes]
        roles = ["weight", *(f"{WITHIN}{level}" for level in range(len(sizes) - 1))][: len(weights)]
        return (
            np.array([len(first) if copies is None else copies[first].sum() for first in groups.firsts]),
            [[(own.min(), own.max()) for own in sizes]],
            np.array([varies(block.designs[str(effect.design)][0], c.level) for c, effect in slopes]),
            np.array([varies(block.columns[role], level, 1e-12) for level, role in enumerate(roles)]),
            sum(varies(block.columns[role] * 1.0, -1) for role in (KIND, "y")),
        )

    def narrow(block: Block) -> Block:
        return block._replace(designs={str(effect.design): block.designs[str(effect.design)] for _, effect in slopes})

    whole = data if model.nested else data.holding([blocks.join(data.blocks.gather(narrow))])
    counts, sizes, moving, uneven, varying = whole.blocks.sum(look)
    fewest, most = np.min(sizes, axis=0)[:, 0], np.max(sizes, axis=0)[:, 1]
    names = [name_of(factor) for factor in model.factors]
    for name, count, longest in zip(names, counts, most, strict=True):
        if count < 2:
            raise CornerfitError(
                f"{name} has a single level in the fit's rows, so its effects have no variance to estimate. Leave out "
                f"the term in {name}."
            )
        if longest < 2:
            raise InapplicableError(
                f"{name} has one row in every level, so its effect cannot be told from the row's own error. Leave out "
                f"the term in {name}, or group by a coarser column."
            )
    for (component, effect), rows in zip(slopes, moving, strict=True):
        if not rows:
            raise CornerfitError(
                f"{effect.label} varies within no group of {component.factor}, so it has no slope there that could be "
                f"random. Take it out of the term in {component.factor}."
            )
    for column, name, rows in zip(weights, names, uneven, strict=False):
        if rows:
            raise InapplicableError(
                f"The weight {column!r} varies within {name}, whose groups it weighs as wholes. Give each group one "
                "weight, and pass those of the levels below it as within_weights=."
            )
    if not varying:
        raise CornerfitError(
            f"The outcome is constant within every group of {names[-1]}, so the effects would grow without end. Fit "
            "one row for each group, without that term."
        )
    return {name: [round(n), int(a), int(b)] for name, n, a, b in zip(names, counts, fewest, most, strict=True)}
