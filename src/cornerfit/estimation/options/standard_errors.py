"""From the user's `vcov=`, `cluster=` and `strata=` to a covariance."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from cornerfit.data.sample.sample import Sample
from cornerfit.engine.dataset import Dataset
from cornerfit.engine.estimate import Estimate
from cornerfit.engine.sampling import Strata
from cornerfit.errors import CornerfitError, choose, count, listing, warn
from cornerfit.estimation.levels import correction
from cornerfit.estimation.models.model import Model
from cornerfit.estimation.models.parameters import Parameters
from cornerfit.estimation.options import means, small_sample, survey
from cornerfit.estimation.options.specification import Specification
from cornerfit.inference import level_errors
from cornerfit.inference.covariance import (
    MODEL_BASED,
    NEGATIVE_VARIANCE,
    Covariance,
    CovarianceOptions,
    corrected,
    covariance,
    refuse_single_cluster,
)
from cornerfit.inference.survey_leverage import of_strata

FEW_CLUSTERS = 30
ERROR_OPTIONS = ("vcov", "reps", "seed")  # a refit that only compares models does without these
_WORDS = {"eim": "expected information", "opg": "outer product of the scores"}


def column_names(option: str, value: Any, most: int) -> tuple[str, ...]:
    names = () if value is None else (value,) if isinstance(value, str) else value
    if not isinstance(names, list | tuple) or not all(isinstance(name, str) for name in names) or len(names) > most:
        several = ", or a list" if most > 2 else ", or a list of two" if most == 2 else ""
        raise CornerfitError(f"{option}= takes the name of a column of the data{several}.")
    return tuple(dict.fromkeys(names))


def column_name(option: str, value: Any) -> str | None:
    return next(iter(column_names(option, value, 1)), None)


def whole_number(option: str, value: Any, least: int) -> int:
    if isinstance(value, bool) or not isinstance(value, int | np.integer) or value < least:
        raise CornerfitError(f"{option}={value!r} must be a whole number of at least {least}.")
    return int(value)


def choose_errors(model: Model, options: Mapping[str, Any], entity: str | None = None) -> CovarianceOptions:
    """From a call's resolved options. In a panel, robust errors and the bootstrap take entities as their units."""
    corrects = bool(options.get("small_sample"))
    kind = None if options.get("vcov") == "replicate" else options.get("vcov")
    cluster, strata = column_names("cluster", options.get("cluster"), 2), column_name("strata", options.get("strata"))
    design = [
        name
        for name in ("weights", "cluster", "strata")
        if isinstance(options.get(name), str | list | tuple) and options[name]
    ] + [name for name in ("fpc", "replicate_weights") if options.get(name) is not None]
    # A pooled model leaves the rest of an entity's effect in its error.
    pooled = entity is None and "robust" in model.covariances and options.get("replicate_weights") is None
    averaged = means.entity_of(options) if pooled else None
    entity = entity or averaged
    if kind == "cluster":
        if not cluster and entity is None:
            raise CornerfitError("vcov='cluster' needs the clusters. Pass cluster='column', which is enough by itself.")
        kind = "robust"
    if kind is None:
        copies = entity is not None and options.get("freq_weights") is not None  # a sandwich cannot tell them apart
        doubts = design or averaged or (corrects and model.doubts_its_law and not copies)
        kind = "robust" if doubts and model.covariances[0] in MODEL_BASED else model.covariances[0]
    choose("vcov", kind, ("oim", "eim", "opg", "robust", "bootstrap"))
    if kind not in model.covariances:
        raise CornerfitError(
            f"vcov={kind!r} has no meaning for {model.title}. Use {listing(map(repr, model.covariances), last='or')}."
        )
    if kind in ("eim", "opg") and options.get("absorb"):
        raise CornerfitError(f"vcov={kind!r} is not offered with absorb=. Use 'oim' or 'robust'.")
    if kind in MODEL_BASED and design:
        raise CornerfitError(
            f"vcov={kind!r} assumes independent, equally weighted rows, so it clashes with {design[0]}=. Leave vcov "
            "out."
        )
    if len(cluster) == 2 and (strata or kind == "bootstrap"):
        raise CornerfitError(
            f"Two-way clusters cannot be combined with {'strata=' if strata else 'the bootstrap'}. Pass one column."
        )
    if not cluster and entity is not None and kind not in MODEL_BASED:
        cluster = (entity,)
    errors = CovarianceOptions(kind, cluster, strata)
    for name, least in (("reps", 2), ("seed", 0)):
        if options.get(name) is not None:
            if kind != "bootstrap":
                raise CornerfitError(f"{name}= belongs to the bootstrap. Pass vcov='bootstrap' too, or leave it out.")
            errors = replace(errors, **{name: whole_number(name, options[name], least)})  # type: ignore[arg-type]
    return replace(survey.with_survey(errors, options), small_sample=corrects)


def robust_by_default(model: Model, options: Mapping[str, Any]) -> bool:
    """Whether nothing in a call, but `small_sample`, would keep its errors from being model-based."""
    usual = {**options, "small_sample": False}
    return model.doubts_its_law and options.get("vcov") is None and choose_errors(model, usual).kind in MODEL_BASED


def respecified(
    specification: Specification,
    errors: CovarianceOptions,
    vcov: str | None,
    cluster: str | Sequence[str] | bool | None,
    reps: int | None,
    seed: int | None,
) -> Specification:
    """The call with other standard errors. What is not given stays, unless it clashes with what is."""
    without: list[str] = []
    if cluster is False or vcov in MODEL_BASED:  # these assume independent rows, so they ask for no clusters
        without.append("cluster")
    if vcov is None and cluster and errors.kind in MODEL_BASED:
        without.append("vcov")
    if vcov not in (None, "bootstrap"):
        without += ["reps", "seed"]
    if vcov is None and cluster is False and errors.kind == "robust":
        vcov = "robust"
    given = {"vcov": vcov, "cluster": None if cluster is False else cluster, "reps": reps, "seed": seed}
    return specification.changed(None, None, without, **{k: value for k, value in given.items() if value is not None})


def from_scores(errors: CovarianceOptions, model: Model, data: Dataset, estimate: Estimate) -> Covariance:
    sampling = data.sampling
    if errors.small_sample and errors.kind == "robust" and estimate.for_leverage is not None:
        estimate = estimate.for_leverage(estimate, data, errors.keys)
    if small_sample.allows_for_leverage(errors) and sampling is None:
        return corrected(errors, data, estimate, model.kinds_in)
    if small_sample.allows_for_leverage(errors) and isinstance(sampling, Strata):
        found = of_strata(sampling, data, estimate, model.kinds_in)
        refuse_single_cluster(errors, found.clusters)
        return found
    found = covariance(errors, data, estimate, model.expected_information)
    return survey.for_small_samples(found, errors, model, data, estimate)


def estimate_covariance(
    errors: CovarianceOptions, model: Model, sample: Sample, data: Dataset, estimate: Estimate, parameters: Parameters
) -> Covariance:
    if errors.kind in survey.RESAMPLING:
        found = survey.resampled(errors, model, data, estimate, parameters)
        found = survey.for_small_samples(found, errors, model, data, estimate)
    else:
        found = level_errors.attached(from_scores(errors, model, data, estimate), data, estimate)
    found = small_sample.with_degrees(found, errors, model, data, estimate)
    found = correction.allowed_for(found, estimate, parameters)
    if found.failed:
        warn(
            f"{found.failed:,} of {errors.reps:,} bootstrap draws had no estimate and are left out, as when a draw "
            "misses a rare category."
        )
    for name, groups in zip(errors.cluster, found.clusters, strict=False):
        if groups < FEW_CLUSTERS and not small_sample.allows_for_leverage(errors):
            warn(
                f"Only {groups} clusters in {name}: with fewer than {FEW_CLUSTERS}, clustered errors tend to be too "
                "small."
            )
    if np.any(np.square(found.root[parameters.listed]) @ found.signs < 0):
        warn(NEGATIVE_VARIANCE)
        found = replace(found, signs=np.maximum(found.signs, 0.0))
    return found


def describe(errors: CovarianceOptions, found: Covariance, model: Model) -> str:
    if errors.kind in MODEL_BASED:
        return model.model_based if errors.kind == "oim" else _WORDS[errors.kind]
    if errors.survey is not None and errors.survey.replicates:
        return survey.describe_replicates(errors, errors.survey)
    clusters = " and ".join(
        f"{name} ({count(n, 'cluster')})" for name, n in zip(errors.cluster, found.clusters, strict=True)
    )
    strata = f" within {found.strata:,} strata of {errors.strata}" if errors.strata else ""
    strata += survey.describe_corrections(errors.survey)
    if found.draws is not None:
        failed = f", of which {found.failed:,} failed and are left out" if found.failed else ""
        return f"bootstrap of {clusters or 'rows'}{strata}, {count(errors.reps, 'draw')}{failed}"
    if strata:
        return f"survey linearisation over {clusters or 'rows'}{strata}"
    return f"clustered by {clusters}" if clusters else "robust"
