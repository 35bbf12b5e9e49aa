"""Intervals and p-values when the instruments are too weak for an estimate to be normal.

The endogenous regressor's interval is the hull of the Anderson–Rubin set. Any other answer is in doubt as far as it
moves with that slope. So its interval comes from a covariance that is stretched along the slope's own direction, until
the slope's Wald interval holds the set. A hypothesis about that slope alone, such as that its effect is zero, gets
Anderson and Rubin's own test. Standard errors stay the usual ones.
"""

from __future__ import annotations

import contextlib
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from scipy import special

from cornerfit.answers.answer import Answer
from cornerfit.answers.functions import Functions
from cornerfit.arguments import checked
from cornerfit.display.tables.facts import Facts
from cornerfit.errors import CornerfitError, quietly
from cornerfit.estimation.options import constraints
from cornerfit.families.instrumented import unit_variance
from cornerfit.families.instrumented.testing import WEAK_F, InstrumentTests
from cornerfit.inference.covariance import Covariance
from cornerfit.inference.hypotheses import Tested, TestResult, critical
from cornerfit.inference.restrictions import Reader
from cornerfit.inference.stretching import stretched
from cornerfit.numerics import Array, Integers
from cornerfit.results.fit import Fit

_LONE_F = 104.7  # with one instrument, a 5% t test can reject too often below this (Lee, McCrary, Moreira, Porter 2022)
_ENDLESS, _OPEN = 1e7, 1e3  # the stretch that stands for no bound, and the errors beyond which an end is then open
_ENDS, _EVERYTHING = ["lower", "upper"], (-np.inf, np.inf)
_VANISHED = 1e-9  # of an effect, what rounding may leave when the slope is zero


class WeakInstruments(InstrumentTests):
    """A fit whose intervals hold however weak its instruments are, wherever it has an Anderson–Rubin set."""

    def _hull(self, alpha: float = 0.05) -> tuple[float, float] | None:
        """What other answers must allow for. A probit's set is bounded by its unit alone where rho may be ±1, and no
        stretch along the slope follows an answer that far."""
        ends = self._ends(alpha)
        if ends is not None and self.model.binary_event and np.isfinite(ends).all():
            return ends if unit_variance.bounds_rho(self._reduced_form(), alpha, self._denominator()) else _EVERYTHING
        return ends

    def _ends(self, alpha: float = 0.05) -> tuple[float, float] | None:
        """The ends of the set, which are NaN if it is empty; None where the usual interval is the one to give."""
        if not self.specification.small_sample or self._without_set() is not None:
            return None
        strength = self._strength()
        statistic, instruments = strength["F"][0], strength["df"][0]
        if statistic is None or statistic >= (_LONE_F if instruments == 1 else WEAK_F):
            return None
        if self._slope_name() in constraints.fixed(self.specification, self.parameters.names):
            return None
        critical(alpha)  # a bad level is no failure of the set
        with contextlib.suppress(CornerfitError):
            intervals = self.anderson_rubin(alpha).intervals
            return (intervals[0][0], intervals[-1][1]) if intervals else (np.nan, np.nan)
        return _EVERYTHING if statistic < WEAK_F else None

    def table_facts(self) -> Facts:
        if self._hull() is None:
            return super().table_facts()
        note = (
            f"The interval and p-value of {self._slope_name()} are Anderson and Rubin's, which hold with weak "
            "instruments, and the others are widened as far as they depend on it."
        )
        return replace(super().table_facts(), notes=(note,))

    def _slope_name(self) -> str:
        return self.parameters.names[self.parameters.listed.tolist().index(self._slope())]

    def _stretched(self, hull: tuple[float, float], alpha: float = 0.05) -> Fit:
        """The same estimates with the stretched covariance. The first stage's own parameters are not in doubt."""
        at, root, layout = self._slope(), self.covariance.root, self.parameters.layout
        usual = self.uncertainty(self._picking(np.array([at])))
        half = (critical(alpha, usual.df) * usual.se)[0] * self.covariance.widening
        reach = np.abs(np.subtract(hull, self.parameters.values[at])).max() / half
        stretch = min(max(reach, 1.0), _ENDLESS) if np.isfinite(reach) else _ENDLESS
        wide = stretched(root, at, stretch)
        for group in layout:
            if group.name.startswith(("first.", "spread.")):
                wide[layout[group.name]] = root[layout[group.name]]
        covariance = replace(self.covariance, root=wide)
        return replace(self._as_plain_fit(), covariance=covariance)

    def _widened(self, ask: Callable[[Fit], Any], usual: Any, alpha: float, method: str = "normal") -> Any:
        """A table of inference, with the intervals and p-values that `ask` gives under the stretched covariance."""
        if method != "normal" or (hull := self._hull(alpha)) is None:
            return usual
        with quietly(), np.errstate(all="ignore"):
            wide = ask(self._stretched(hull, alpha))
        for column in usual.columns.intersection(["pvalue", *_ENDS]):
            usual[column] = wide[column].to_numpy()
        if not np.isfinite(hull).all():
            usual[_ENDS] = _opened(usual[_ENDS].to_numpy(), usual["estimate"].to_numpy(), usual["se"].to_numpy())
        if isinstance(usual, Answer):
            usual.notes = (*usual.notes, f"Intervals and p-values are widened. {self._reason(hull)}")
        return usual

    def with_intervals(self, ask: Callable[[Fit], Any], alpha: float) -> Any:
        return self._widened(ask, ask(self), alpha)

    def _reason(self, hull: tuple[float, float]) -> str:
        name = self._slope_name()
        if np.isfinite(hull).all():
            return f"The instruments are not strong enough for the usual interval of {name} to hold."
        if np.isnan(hull).any():
            return f"The instruments are weak and disagree, so no coefficient of {name} fits the data."
        bounded = (
            f"the correlation of {name} with the error" if self.model.binary_event else f"the coefficient of {name}"
        )
        return f"The instruments are so weak that the data put no bound on {bounded}."

    def _interval_note(self) -> str | None:
        if (hull := self._hull()) is None:
            return None
        return (
            f"{self._reason(hull)} The coefficient's interval and p-value are Anderson and Rubin's, and the others are "
            "widened as far as they depend on it. small_sample=False gives the usual ones."
        )

    @checked
    def conf_int(self, alpha: float = 0.05, method: str = "normal") -> pd.DataFrame:
        """Confidence intervals. With weak instruments, the endogenous regressor's spans the Anderson–Rubin set."""
        if method != "normal" or (hull := self._hull(alpha)) is None:
            return super().conf_int(alpha, method)
        ends = self._stretched(hull, alpha).conf_int(alpha)
        if not np.isfinite(hull).all():
            opened = _opened(ends.to_numpy(), self.params.to_numpy(), self.bse.to_numpy())
            unlinked = np.array([group.link == "identity" for group in self.parameters.groups])
            ends[_ENDS] = np.where(unlinked[:, None], opened, ends)
        ends.loc[self._slope_name()] = self._ends(alpha)
        return ends

    @property
    def pvalues(self) -> pd.Series:
        """Two-sided p-values. With weak instruments, the endogenous regressor's is Anderson and Rubin's."""
        if (hull := self._hull()) is None:
            return super().pvalues
        pvalues = self._stretched(hull).pvalues
        with contextlib.suppress(CornerfitError):  # without the test, the stretch has left no finding
            pvalues[self._slope_name()] = self.anderson_rubin_test().pvalue
        return pvalues

    @checked
    def tidy(self, alpha: float = 0.05, method: str = "normal") -> pd.DataFrame:
        """One row for each parameter: `estimate`, `se`, `z`, `pvalue`, `lower`, `upper`."""
        return super().tidy(alpha, method).assign(pvalue=self.pvalues.to_numpy())

    def joint_test(
        self, name: str, null: str, values: Array, gradients: Array, beyond: Covariance | None = None
    ) -> TestResult:
        """A Wald test. One of several parameters is left as it is above the F of the warning, where it errs little."""
        usual = super().joint_test(name, null, values, gradients, beyond)
        if (hull := self._hull()) is None:
            return usual
        if len(values) == 1 and beyond is None and (own := self._test_of_slope(values[0], gradients[0])):
            # The wild bootstrap and pooling start from the error at which a Wald test would say the same.
            z = np.sqrt(own.statistic if own.df == 1 else special.chdtri(1, max(own.pvalue, 1e-300)))
            tested = Tested(values, np.abs(values[None]) / z, np.ones(1)) if z * values[0] else usual.tested
            return replace(own, null=null, tested=tested, note=self._reason(hull))
        if not self.weakness():
            return usual
        result = self._stretched(hull).joint_test(name, null, values, gradients, beyond)
        return replace(result, note=f"{self._reason(hull)} The test allows for that.")

    def _test_of_slope(self, value: float, gradient: Array) -> TestResult | None:
        """Anderson and Rubin's test that a function is zero, if it is one of the endogenous slope alone."""
        at = self._slope()
        if np.flatnonzero(gradient).tolist() == [at]:
            with contextlib.suppress(CornerfitError):
                return self.anderson_rubin_test(float(self.parameters.values[at] - value / gradient[at]))
        return None

    def _take_test(self, answer: Answer, rows: Integers, pvalue: float, alpha: float) -> None:
        """Give these rows the p-value. An interval holds zero if that is not rejected, and else stops there, unless
        the set lies on both sides."""
        chosen = np.isin(np.arange(len(answer)), rows) & answer["se"].notna().to_numpy()
        answer["pvalue"] = np.where(chosen, pvalue, answer["pvalue"])
        low, high = self._hull(alpha) or _EVERYTHING
        bounded = np.isfinite([low, high]).all() and low <= self.parameters.values[self._slope()] <= high
        for end, sign in zip(_ENDS, (1, -1), strict=True):
            across = sign * answer[end].to_numpy() < 0
            wrong = ~across if pvalue >= alpha else across & bounded & (sign * answer["estimate"].to_numpy() > 0)
            answer[end] = np.where(chosen & wrong, 0.0, answer[end])

    def _take_set(self, answer: Answer, rows: Integers, alpha: float) -> None:
        """Those of these rows that are multiples of the slope, as a linear model's effects are, take its interval."""
        at = self._slope()
        slope, se = self.parameters.values[at], self.uncertainty(self._picking(np.array([at]))).se[0]
        times = answer["estimate"].to_numpy() / slope
        same = np.isin(np.arange(len(answer)), rows) & np.isclose(answer["se"], np.abs(times) * se, rtol=1e-8, atol=0)
        ends = np.sort(np.outer(times, self._ends(alpha) or _EVERYTHING))
        answer[_ENDS] = np.where(same[:, None], ends, answer[_ENDS])

    def _averaged(self, call: str, args: tuple[Any, ...], options: dict[str, Any]) -> Answer:
        def ask(fit: Fit) -> Answer:
            answer: Answer = getattr(Fit, call)(fit, *args, **options)
            return answer

        widened: Answer = self._widened(ask, ask(self), options.get("alpha", 0.05), options.get("method", "normal"))
        return widened

    def _effects(self, call: str, args: tuple[Any, ...], options: dict[str, Any]) -> Answer:
        """An effect that vanishes with the slope, and only then, has the slope's own p-value."""
        answer = self._averaged(call, args, options)
        if options.get("contrast") or options.get("method", "normal") != "normal" or self._hull() is None:
            return answer
        values = self.parameters.values.copy()
        values[self._slope()] = 0.0
        without = replace(
            self._as_plain_fit(), parameters=replace(self.parameters, values=values), memory={**self.memory}
        )
        with contextlib.suppress(CornerfitError), quietly(), np.errstate(all="ignore"):
            left = getattr(Fit, call)(without, *args, **options)["estimate"].to_numpy()
            rows = np.flatnonzero(np.abs(left) < _VANISHED * np.abs(answer["estimate"].to_numpy()))
            self._take_test(answer, rows, self.anderson_rubin_test().pvalue, options.get("alpha", 0.05))
            self._take_set(answer, rows, options.get("alpha", 0.05))
            if answer.lineage is not None and isinstance(joint := answer.lineage.joint, Functions):
                zero_with = np.where(np.isin(np.arange(len(answer)), rows), self._slope(), -1)
                answer.lineage = replace(answer.lineage, joint=replace(joint, zero_with=zero_with))
        return answer

    def effects(self, *args: Any, **options: Any) -> Answer:
        """As after `tobit`, from the average structural function. Weak instruments widen the intervals."""
        return self._effects("effects", args, options)

    def means(self, *args: Any, **options: Any) -> Answer:
        """Average predictions, with the options of `effects`."""
        return self._averaged("means", args, options)

    def decompose(self, *args: Any, **options: Any) -> Answer:
        """Each effect on the mean, split into participation and amount."""
        return self._effects("decompose", args, options)

    def combine(self, expressions: Any, alpha: float = 0.05) -> Answer:
        """Functions of the parameters with delta-method errors. Weak instruments widen the intervals."""
        answer = self._averaged("combine", (expressions,), {"alpha": alpha})
        if self._hull() is not None:
            _, values, gradients = Reader(self.parameters.names, self.params.to_numpy()).combinations(expressions)
            for row, gradient in enumerate(self.parameters.jacobian(gradients)):
                if own := self._test_of_slope(values[row], gradient):
                    self._take_test(answer, np.array([row]), own.pvalue, alpha)
        return answer

    def predict(
        self, data: Any = None, target: str | None = None, interval: float | None = None, **options: Any
    ) -> Any:
        """As after `tobit`, from the average structural function. Weak instruments widen the intervals."""

        def ask(fit: Fit) -> Any:
            return Fit.predict(fit, data, target, interval, **options)

        usual = ask(self)
        return usual if interval is None else self._widened(ask, usual, 1 - interval)


def _opened(ends: Array, estimate: Array, se: Array) -> Array:
    """Ends that only the endless stretch can have put so far away are infinite, or on the log scale 0."""
    ends = np.where(np.abs(ends) < 1e-100 * se[:, None], 0.0, ends)
    gap = ends - estimate[:, None]
    return np.where(np.abs(gap) > _OPEN * se[:, None], np.copysign(np.inf, gap), ends)
