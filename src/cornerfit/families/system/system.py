"""Systems of Tobit, linear, probit and interval equations with correlated errors.

cornerfit system mroz "hours ~ educ + age + kidslt6; lwage ~ educ + exper, linear, when=hours > 0"
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import fields
from typing import Any, Unpack

from cornerfit.arguments import checked
from cornerfit.data.formula.parsing import Formula
from cornerfit.data.sample import holding
from cornerfit.errors import InapplicableError, listing
from cornerfit.estimation.inputs import reading
from cornerfit.estimation.options.shared import Options
from cornerfit.estimation.options.specification import specify
from cornerfit.estimation.steps import Estimated, estimate, infer, prepare
from cornerfit.families.system import stored, structure, views
from cornerfit.families.system.equations import Equation, as_text, listed
from cornerfit.families.system.fit import SystemFit
from cornerfit.families.system.models.system import Part, System
from cornerfit.families.system.sample import settled

TAGS = {"system": System, "part": Part, "fit": SystemFit}


@checked
def system(
    equations: str | Sequence[Equation | str],
    data: Any,
    *,
    outcome: str | None = None,
    **options: Unpack[Options],
) -> SystemFit:
    """Fit two to eight equations with jointly normal errors, by maximum likelihood.

    These are the multivariate Tobit, the Tobits of Types 2 to 5 (Amemiya 1984), and models with censored or binary
    endogenous regressors. One equation's outcome may be another's regressor, as observed, if no circle results. Stata:
    `cmp`, `mvtobit`, `eintreg` and `movestay`. R: `lava::estimate` and `sampleSelection::selection`.

    Parameters
    ----------
    equations
        A list of `cf.equation`, in which a bare formula is a Tobit. As one text, they are separated by semicolons:
        "inlf ~ educ + age, probit; lwage ~ educ, linear, when=inlf == 1".
    outcome
        The equation that predictions and effects are about, unless they name another.

    Examples
    --------
    >>> import cornerfit as cf
    >>> wage = cf.equation("lwage ~ educ + exper", "linear", when="hours > 0")
    >>> fit = cf.system(["hours ~ educ + exper + age + kidslt6", wage], cf.datasets.mroz())
    >>> list(fit.params.index[-3:])
    ['sigma.hours', 'sigma.lwage', 'rho.hours.lwage']
    """
    stated = listed(equations)
    for option in ("left", "right", "left_censored", "right_censored", "offset", "when"):
        if options.get(option) is not None:
            raise InapplicableError(
                f"{option}= belongs to one equation. Pass it there: cf.equation(..., {option}=...)."
            )
    specification = specify(system, as_text(stated), options, outcome=outcome)
    model = System(structure.parts_of(stated))
    if outcome is not None:
        views.part_named(model, outcome)
    formulas = [equation.parsed for equation in stated]
    whole = Formula(*(sum((getattr(one, field.name) for one in formulas), ()) for field in fields(Formula)))
    with reading(specification, data, whole) as inputs:
        sample, model = settled(inputs, stated, model)
        stored.refuse_stored_outcomes(sample, model)
        prepared = prepare(specification, model, sample, holding.shared)
        unaided = structure.by_normality_alone(prepared, model)
        estimated = estimate(prepared).with_statistics(**model.statistics(prepared.data))
        cautions = *_cautions(estimated, model, unaided), *model.doubts(estimated.data, estimated.estimate)
        return infer(estimated.warning(*cautions), SystemFit)


def _cautions(estimated: Estimated, model: System, unaided: dict[int, list[Part]]) -> list[str]:
    """A correlation that constraints fix needs nothing to identify it."""
    found, cautions = estimated.estimate, []
    layout = found.layout.as_typed(estimated.data.bases)
    for position, sources in unaided.items():
        rhos = {source.name: model.rho(position, model.names.index(source.name)) for source in sources}
        if names := listing(name for name, rho in rhos.items() if layout[rho].start not in found.fixed):
            cautions.append(
                f"The equation for {model.names[position]} is identified by normality alone: it depends on {names}, "
                f"and excludes too few of the variables that explain {names}. Add one there that it lacks, if you can."
            )
    return cautions
