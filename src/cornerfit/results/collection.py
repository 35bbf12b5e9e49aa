"""Several fits that are asked as one: those of several quantiles, imputations or models."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from contextlib import nullcontext
from dataclasses import dataclass, replace
from typing import Any, ClassVar, Generic, Self, TypeVar

import numpy as np
import pandas as pd

from cornerfit.answers.answer import Answer
from cornerfit.arguments import checked
from cornerfit.errors import InapplicableError, listing, within
from cornerfit.results.fit import Fit
from cornerfit.storage import saving
from cornerfit.writing.console import printable
from cornerfit.writing.output import Location, writable

F = TypeVar("F", bound=Fit)
T = TypeVar("T")


class SingleFitError(InapplicableError, AttributeError):
    """A call that only a single fit has. It is also the AttributeError that Python would raise."""


@dataclass(frozen=True, eq=False, repr=False)
class FitCollection(Generic[F]):
    """Each call goes to every fit, with the arguments that a single fit takes.

    The answers are set side by side, unless a subclass overrides `tidy`, `_column` and `_answer` to merge them.
    """

    key: ClassVar[str] = "model"  # what the keys of `fits` are
    fits: Mapping[Any, F]

    @property
    def first(self) -> F:
        """The first of `fits`."""
        return next(iter(self.fits.values()))

    def _each(self, ask: Callable[[F], T]) -> dict[Any, T]:
        """An error names its fit, unless that is the first, whose error is most often one that all would raise."""
        found: dict[Any, T] = {}
        for key, fit in self.fits.items():
            with within(f"In {self.key} {key}") if found else nullcontext():
                found[key] = ask(fit)
        return found

    def _stacked(self, tables: Mapping[Any, pd.DataFrame]) -> pd.DataFrame:
        """The tables' rows in their own order, each followed through the fits."""
        stacked = pd.concat({key: pd.DataFrame(table) for key, table in tables.items()}, names=[self.key])
        order = np.argsort(pd.factorize(pd.Series([key[1:] for key in stacked.index]))[0], kind="stable")
        return stacked.iloc[order].reorder_levels([*range(1, stacked.index.nlevels), 0])

    def _answer(self, call: str, arguments: tuple[Any, ...], options: Mapping[str, Any]) -> Answer:
        answers = self._each(lambda fit: getattr(fit, call)(*arguments, **options))
        titles = dict.fromkeys(map(self._title_of, answers.values(), self.fits.values()))
        notes = dict.fromkeys(note for answer in answers.values() for note in answer.notes)
        return Answer.of(self._stacked(answers), "; ".join(titles), list(notes))

    def _title_of(self, answer: Answer, fit: F) -> str:
        return answer.title

    def _column(self, name: str) -> Any:
        """A number for each parameter and fit."""
        return pd.DataFrame(self._each(lambda fit: getattr(fit, name))).rename_axis(columns=self.key)

    @property
    def params(self) -> Any:
        """Every parameter, on its natural scale."""
        return self._column("params")

    @property
    def bse(self) -> Any:
        """Standard errors."""
        return self._column("bse")

    @property
    def tvalues(self) -> Any:
        """`params / bse`."""
        return self._column("tvalues")

    @property
    def pvalues(self) -> Any:
        """Two-sided p-values."""
        return self._column("pvalues")

    @property
    def nobs(self) -> int:
        """The rows of each fit; the fewest, if they differ."""
        return min(fit.nobs for fit in self.fits.values())

    @property
    def converged(self) -> bool:
        """Always True: a fit that does not converge raises."""
        return all(fit.converged for fit in self.fits.values())

    @checked
    def tidy(self, alpha: float = 0.05, method: str = "normal") -> pd.DataFrame:
        """One row for each parameter and fit: `estimate`, `se`, `z`, `pvalue`, `lower`, `upper`."""
        return self._stacked(self._each(lambda fit: fit.tidy(alpha, method)))

    @checked
    def conf_int(self, alpha: float = 0.05, method: str = "normal") -> pd.DataFrame:
        """The intervals of `tidy`."""
        return self.tidy(alpha, method)[["lower", "upper"]]

    def effects(self, *arguments: Any, **options: Any) -> Answer:
        """Partial effects, with the arguments of `fit.effects`."""
        return self._answer("effects", arguments, options)

    def means(self, *arguments: Any, **options: Any) -> Answer:
        """Average predictions, with the arguments of `fit.means`."""
        return self._answer("means", arguments, options)

    def decompose(self, *arguments: Any, **options: Any) -> Answer:
        """Effects split into participation and amount, with the arguments of `fit.decompose`."""
        return self._answer("decompose", arguments, options)

    def combine(self, *arguments: Any, **options: Any) -> Answer:
        """Functions of the parameters, with the arguments of `fit.combine`."""
        return self._answer("combine", arguments, options)

    def exponentiated(self, alpha: float = 0.05) -> Answer:
        """Coefficients as ratios, as by `fit.exponentiated`."""
        return self._answer("exponentiated", (alpha,), {})

    def predict(self, *arguments: Any, **options: Any) -> Any:
        """Each fit's predictions in a column of its own, with the arguments of `fit.predict`."""
        return pd.concat(self._each(lambda fit: fit.predict(*arguments, **options)), axis=1, names=[self.key])

    def with_vcov(self, *arguments: Any, **options: Any) -> Self:
        """The same estimates with other standard errors in every fit, with the arguments of `fit.with_vcov`."""
        return replace(self, fits=self._each(lambda fit: fit.with_vcov(*arguments, **options)))

    @checked
    def with_data(self, data: Any) -> Self:
        """Loaded fits with their own rows attached again."""
        return replace(self, fits=self._each(lambda fit: fit.with_data(data)))

    @checked
    def save(self, path: Location) -> None:
        """Write all the fits to one JSON file that `cf.load` opens."""
        writable(path)
        self._each(lambda fit: fit.remember_all())
        saving.save_collection(saving.Collection(self.key, self.fits), path)

    def __repr__(self) -> str:
        return printable(f"<A fit for each {self.key}: {listing(self.fits)}>")

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_") or name == "fits" or name not in dir(self.first):
            raise AttributeError(f"{type(self).__name__!r} object has no attribute {name!r}")
        raise SingleFitError(
            f"{name} belongs to a single fit, and here there is one for each {self.key}. Ask one of them, as in "
            f".fits[{next(iter(self.fits))!r}].{name}."
        )
