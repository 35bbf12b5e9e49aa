"""What may replace the Tobit of a share: a beta hurdle, and the fractional model, which needs only the mean."""

from __future__ import annotations

from cornerfit.answers.tests.diagnosis import Diagnosis
from cornerfit.data.outcome.shares import limiting_whole
from cornerfit.errors import quietly
from cornerfit.estimation.options.specification import Specification
from cornerfit.estimation.options.standard_errors import ERROR_OPTIONS
from cornerfit.families.censored.hurdles import TOBIT_ONLY, two_part
from cornerfit.results.advice import Inquiry
from cornerfit.results.diagnose import Remedy
from cornerfit.results.fit import Fit

_TWO_PROCESSES = "One index does not decide both whether a share is at a limit and where it lies between them."
NO_LAW = "The Tobit is rejected, and no remedy both fits best and passes the test of the law that its mean rests on."
ONLY_THE_MEAN = "For effects on the mean of a share, cf.fractional needs neither an error law nor a constant spread."


def whole_of(fit: Fit) -> float | None:
    """1 or 100, if the outcome is a share of that and no limit hides it."""
    hidden = "offset" in fit.specification.options or fit.default_target.about_latent
    return None if hidden else limiting_whole(fit.rows_needed().sample)


def beta_hurdle(inquiry: Inquiry) -> Remedy:
    """With a mass at each limit that the Tobit has rows at, so that the two likelihoods compare."""
    unreached = {side: None for side in inquiry.fit.recipe.limits if not inquiry.fit.censoring[side]}
    return two_part(inquiry, "the beta hurdle", _TWO_PROCESSES, amount="beta", **unreached)


def to_fractional(inquiry: Inquiry, reasons: list[str], whole: float) -> Diagnosis[Fit]:
    """In per cent it is a model of another outcome, so its effects are not set beside the Tobit's."""
    fit = inquiry.fit
    formula = f"I({fit.recipe.responses['y'].operand} / 100) ~{fit.specification.formula.partition('~')[2]}"
    without = (*TOBIT_ONLY, *ERROR_OPTIONS, "left", "right", "target", "start")
    call = fit.specification.changed("fractional", None if whole == 1 else formula, without)
    with quietly():
        fitted = (
            inquiry.attempts.make("The fractional logit", lambda: call.fit(fit.refit_table())) if whole == 1 else None
        )
    better: Fit | Specification = fitted or call
    return inquiry.conclude("fractional", [*reasons, ONLY_THE_MEAN], better)
