"""The result of `cf.hurdle`, with the test and the diagnosis of its amount."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import replace
from functools import partial
from typing import Any

from cornerfit.answers import measures
from cornerfit.answers.plausibility import absurdity
from cornerfit.answers.tests.diagnosis import Diagnosis
from cornerfit.estimation.fitted.numbers import public
from cornerfit.estimation.models.model import Target
from cornerfit.estimation.options.standard_errors import ERROR_OPTIONS
from cornerfit.families.two_part.mean_test import MEAN, mean_test
from cornerfit.families.two_part.models.hurdle import AMOUNTS, Hurdle, TwoPart
from cornerfit.inference.hypotheses import TestResult
from cornerfit.results.advice import Inquiry, Tests, believable
from cornerfit.results.diagnose import (
    FORM,
    HETEROSKEDASTICITY,
    NO_REMEDY,
    NORMALITY,
    Candidate,
    Contest,
    Remedy,
    respecified,
    run_tests,
)
from cornerfit.results.fit import Fit
from cornerfit.writing.cells import number

_NOTABLE_GAP = 0.05
_ONLY_THE_LAW = (
    "The amount is not a gamma of constant shape. Means and their effects do not need that, and they stand with "
    "robust errors. Quantiles and simulate() do need it."
)


class HurdleFit(Fit):
    model: TwoPart

    @public
    def mean_test(self) -> TestResult:
        """Test whether the predicted amounts add up to those observed. A lognormal's do only under normality."""
        return mean_test(self, self.model)

    def normality_test(self, *args: Any, **options: Any) -> TestResult:
        """As after `tobit`, for the amount's error. Where no amount was named, it is for the log amount's."""
        if self.specification.resolved["amount"] != "auto":
            return super().normality_test(*args, **options)
        result = self.refit(without=ERROR_OPTIONS, amount="lognormal").normality_test(*args, **options)
        note = "This tests amount='lognormal'. The gamma's means and effects need no normality."
        return replace(result, note=f"{result.note} {note}".strip())

    @public
    def diagnose(self, alpha: float = 0.05) -> Diagnosis[Fit]:
        """Test the amount's mean, spread, law and form together at level `alpha`, and say which call to try next.

        The verdict is "hurdle" if the model stands or only its formula is at fault, "heteroskedastic", or "amount"
        if the amount needs another law.
        """
        inquiry = Inquiry(self, alpha)
        checks: Tests = {
            MEAN: self.mean_test,
            HETEROSKEDASTICITY: self.heteroskedasticity_test,
            NORMALITY: self.normality_test,
            FORM: self.reset_test,
        }
        run_tests(
            inquiry, {name: test for name, test in checks.items() if name != NORMALITY or self.model.amount != "gamma"}
        )
        return _diagnose(self, inquiry)

    def summary_notes(self) -> list[str]:
        means = self.remembered("agreement", measures.agreement)
        if not means or abs(means["mean_prediction"] - means["sample_mean"]) <= _NOTABLE_GAP * abs(
            means["sample_mean"]
        ):
            return []
        cause = " A lognormal mean depends on normality." if self.model == Hurdle(link=self.model.link) else ""
        return [f"{_gap(self)}{cause} Call diagnose() before using means or effects."]


def _predicted(fit: Fit) -> str:
    return number(fit.remembered("agreement", measures.agreement).get("mean_prediction", float("nan")), 4)


def _gap(fit: Fit) -> str:
    sample_mean = fit.remembered("agreement", measures.agreement).get("sample_mean", float("nan"))
    return f"The mean prediction is {_predicted(fit)} where the sample's mean is {number(sample_mean, 4)}."


def _another_law(other: Fit) -> str:
    return f"The amount follows another law: {other.title} fits better."


def _other_amounts(fit: HurdleFit, inquiry: Inquiry) -> dict[str, Remedy]:
    """An offset to a log is none to a level, so with one the truncated normal is no rival."""
    amount, offset = fit.model.amount, "offset" in fit.specification.options
    others = [name for name in AMOUNTS if name != amount and not (offset and "truncnormal" in (name, amount))]
    remedy = partial(Remedy.of, inquiry, verdict="amount", reason=_another_law, without=["smearing"])
    return {name: remedy(f"the fit with amount={name!r}", amount=name) for name in others}


def _mean_holds(fit: Fit, inquiry: Inquiry) -> bool:
    assert isinstance(fit, HurdleFit)
    return inquiry.passes(fit, {MEAN: fit.mean_test})


def _no_worse(fit: Fit, remedies: Iterable[Fit], best: Candidate | None) -> Fit | None:
    """The first remedy for the mean that does not fit worse, or else the best of the other laws."""
    return next((other for other in remedies if other.llf >= fit.llf - 1e-6), best.fit if best else None)


def _diagnose(fit: HurdleFit, inquiry: Inquiry) -> Diagnosis[Fit]:
    rejected = inquiry.rejected
    if absurd := absurdity(fit, Target("mean")):
        rejected.add(MEAN)
    if not rejected:
        if inquiry.results or inquiry.uncomputed:
            return inquiry.stands()
        return inquiry.conclude(
            "hurdle", [f"Its means match the sample's by construction. {inquiry.standing}"], valid=True
        )
    others = _other_amounts(fit, inquiry)
    contest = Contest(inquiry, [*others.values(), *respecified(inquiry)])
    best, compared = contest.best(), contest.ranking()
    lognormal = fit.model.amount == "lognormal"
    if fit.model.amount == "gamma" and not fit.model.capped and not absurd:
        # A law that fits better may still miss the mean, which the gamma does not need a law for.
        best = contest.best(sound=lambda found: found.verdict != "amount" or _mean_holds(found.fit, inquiry))
        compared = contest.ranking()
        if not rejected & {MEAN, FORM} and (best is None or best.verdict != "hurdle"):
            better = [] if best is None else [f"For those, {best.fit.title} fits better."]
            verdict = "hurdle" if best is None else best.verdict
            return inquiry.conclude(
                verdict, [_ONLY_THE_LAW, *better, *compared], best.fit if best else None, valid=True
            )
    if absurd and not lognormal:
        reasons = [absurd, "Take the log of a regressor with extreme values.", *compared]
        return inquiry.conclude("misspecified" if best is None else best.verdict, reasons, best.fit if best else None)
    # A better lognormal, with a varying scale or more terms, may mend the mean by itself.
    mended = best is not None and best.verdict != "amount" and _mean_holds(best.fit, inquiry)
    if lognormal and not mended and (MEAN in rejected or (best is None and NORMALITY in rejected)):
        smeared = None if fit.model.smeared else inquiry.refit("The fit with smearing=True", smearing=True)
        gamma = others["gamma"].make() if "gamma" in others else None
        fitted = {'amount="gamma"': gamma.fit if gamma else None, "smearing=True": smeared}
        remedies = {call: other for call, other in fitted.items() if other is not None and believable(other)}
        offers = [f"{call} predicts {_predicted(other)}" for call, other in remedies.items()]
        premise = (
            "Smearing holds only if the errors of the log amount are independent of the regressors."
            if fit.model.smeared
            else "A lognormal mean holds only if the log amount is normal."
        )
        reasons = [f"{_gap(fit)} {premise}", *([f"Without that, {' and '.join(offers)}."] if offers else [])]
        if 'amount="gamma"' in remedies:
            reasons.append("The gamma amount's mean holds whatever the law, even if another ranks higher below.")
        return inquiry.conclude("amount", [*reasons, *compared], _no_worse(fit, remedies.values(), best))
    if best is None and NORMALITY in rejected:
        reason = (
            "The amount's law is rejected, but none of the others fits better. Check the effects against those of "
            "amount='gamma', which need only the mean to be right."
        )
        return inquiry.conclude("amount", [reason, *compared])
    if best is None:
        return inquiry.conclude("misspecified", [NO_REMEDY, *compared])
    return inquiry.conclude(best.verdict, [best.reason, *compared], best.fit)
