"""How a vector of parameters divides into groups, and which index each group feeds."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np

from cornerfit.engine.basis import Basis
from cornerfit.engine.outcomes import outcome_of, part_of
from cornerfit.numerics import Array, Value

# The last four are held as they are: a scale that may be 0, one that may have either sign, a correlation that may be
# ±1, and one that others imply and so may pass ±1.
Link = Literal["identity", "log", "atanh", "nonnegative", "signed", "correlation", "implied"]


@dataclass(frozen=True)
class Group:
    """The coefficients of one design, or one scalar. An index is the sum of the groups that feed it.

    `label` is a scalar's public name, or the prefix of a design's. A scalar is held on its `link` scale.
    """

    name: str
    index: str
    design: str | None
    size: int
    label: str
    link: Link = "identity"
    hidden: bool = False
    absorbed: bool = False  # its design is `Dummies`

    @property
    def is_scale(self) -> bool:
        """That such a parameter is not zero is no finding, so it gets no test."""
        return self.link in ("log", "nonnegative")

    @property
    def power_of_scale(self) -> float:
        """The power of the errors' scale that its index is the log of; 0 if it is no measure of their spread."""
        return {"scale": 1.0, "shape": -2.0, "precision": -2.0}.get(part_of(self.index), 0.0)


def equation(name: str, size: int, label: str | None = None, design: str | None = None, hidden: bool = False) -> Group:
    """Coefficients named `name.column`; those of an outcome's location take its name, if it has one."""
    outcome = outcome_of(name)
    prefix = outcome.prefix if name == outcome.location else f"{name}."
    return Group(name, name, design or name, size, prefix if label is None else label, hidden=hidden)


def scalar(name: str, label: str | None = None, link: Link = "identity", hidden: bool = False) -> Group:
    return Group(name, name, None, 1, label or name, link, hidden)


def scale(widths: Mapping[str, int], label: str = "sigma") -> Group:
    """log σ: a scalar, or an equation if the data have a `scale` design."""
    return equation("scale", widths["scale"]) if "scale" in widths else scalar("scale", label, "log")


class Layout:
    def __init__(self, groups: Iterable[Group]) -> None:
        self.groups = {group.name: group for group in groups}
        self.slices: dict[str, slice] = {}
        self.size = 0
        for group in self.groups.values():
            self.slices[group.name] = slice(self.size, self.size + group.size)
            self.size += group.size

    def __iter__(self) -> Iterator[Group]:
        return iter(self.groups.values())

    def __contains__(self, name: str) -> bool:
        return name in self.groups

    def __getitem__(self, name: str) -> slice:
        return self.slices[name]

    def pack(self, values: Mapping[str, Value]) -> Array:
        """A vector from values by group; a group left out is zero."""
        theta = np.zeros(self.size)
        for name, value in values.items():
            if name in self.slices:
                theta[self.slices[name]] = value
        return theta

    def unpack(self, theta: Array) -> dict[str, Array]:
        return {name: theta[where] for name, where in self.slices.items()}

    def as_typed(self, bases: Mapping[str, Basis]) -> Layout:
        """With every column of each design, also those that the bases leave out."""
        widths = {role: basis.width for role, basis in bases.items()}
        return Layout(replace(group, size=widths.get(group.design or "", group.size)) for group in self)
