"""For each call in `models.CALLS`, the cells of `test_matrix.py` that it refuses."""

NO_IV = "exogeneity overidentification"
NOT_TOBIT = "probit hausman"
NO_LAW = "quantile-residuals simulate heteroskedasticity normality plot-distribution plot-residuals"
NO_LIKELIHOOD = "eim opg start score"
MEAN_ONLY = "conditional probability left median quantile decompose plot-calibration"

REFUSED = {
    "ols": (
        f"conditional probability left median quantile decompose reset diagnose plot-calibration {NO_IV} {NOT_TOBIT} "
        f"{NO_LAW} {NO_LIKELIHOOD}"
    ),
    "tobit": (f"{NO_IV}"),
    "tobit scale t": (f"eim normality probit {NO_IV}"),
    "tobit absorb": (f"heteroskedasticity normality reset diagnose {NO_IV} {NOT_TOBIT} {NO_LIKELIHOOD}"),
    "probit": (f"conditional left median quantile decompose {NO_IV} {NOT_TOBIT}"),
    "logit": (f"conditional left median quantile decompose normality {NO_IV} {NOT_TOBIT}"),
    "fractional": (
        f"oim eim opg conditional probability left median quantile decompose generalized plot-calibration {NO_IV} "
        f"{NOT_TOBIT} {NO_LAW}"
    ),
    "interval": (
        f"eim conditional probability left decompose response normality plot-distribution plot-calibration {NO_IV} "
        f"{NOT_TOBIT}"
    ),
    "truncated": (f"mean left decompose {NO_IV} {NOT_TOBIT}"),
    "hurdle": (f"{NO_IV} {NOT_TOBIT}"),
    "hurdle cragg": (f"{NO_IV} {NOT_TOBIT}"),
    "hurdle gamma": (f"normality {NO_IV} {NOT_TOBIT}"),
    "hurdle fractional": (f"oim eim opg median quantile generalized {NO_IV} {NOT_TOBIT} {NO_LAW}"),
    "hurdle beta": (f"normality generalized {NO_IV} {NOT_TOBIT}"),
    "hurdle smearing": (f"oim absorb median quantile reset {NO_IV} {NOT_TOBIT} {NO_LAW} {NO_LIKELIHOOD}"),
    "double hurdle": (f"eim absorb normality {NO_IV} {NOT_TOBIT}"),
    "double hurdle correlated": (f"eim absorb normality {NO_IV} {NOT_TOBIT}"),
    "heckman": (f"eim absorb mean left median decompose normality {NO_IV} {NOT_TOBIT}"),
    "heckman twostep": (
        "absorb mean left median decompose reset diagnose heteroskedasticity normality "
        f"{NO_IV} {NOT_TOBIT} {NO_LIKELIHOOD}"
    ),
    "heckman log": (f"eim absorb normality {NO_IV} {NOT_TOBIT}"),
    "poisson": (
        f"oim eim opg conditional probability left median quantile decompose generalized plot-calibration {NO_IV} "
        f"{NOT_TOBIT} {NO_LAW}"
    ),
    "nls": (
        "oim eim opg absorb conditional probability left median quantile decompose generalized plot-calibration "
        f"{NO_IV} {NOT_TOBIT} {NO_LAW}"
    ),
    "iv": (f"eim score {NOT_TOBIT}"),
    "iv control": (f"{NOT_TOBIT} {NO_LIKELIHOOD}"),
    "iv empirical": (f"{NOT_TOBIT} {NO_LIKELIHOOD}"),
    "iv newey": (f"absorb {NOT_TOBIT} {NO_LIKELIHOOD}"),
    "iv binary": (f"eim absorb score normality overidentification {NOT_TOBIT}"),
    "iv ols absorb": (f"{MEAN_ONLY} reset {NOT_TOBIT} {NO_LAW} {NO_LIKELIHOOD}"),
    "iv ols": (f"{MEAN_ONLY} reset {NOT_TOBIT} {NO_LAW} {NO_LIKELIHOOD}"),
    "iv probit": (f"eim score conditional left median quantile decompose {NOT_TOBIT}"),
    "iv probit absorb": (
        f"offset conditional left median quantile decompose generalized reset {NOT_TOBIT} {NO_LAW} {NO_LIKELIHOOD}"
    ),
    "iv probit binary": (
        "eim absorb score conditional left median quantile decompose heteroskedasticity normality overidentification "
        f"{NOT_TOBIT}"
    ),
    "iv fractional": (f"oim generalized {MEAN_ONLY} {NOT_TOBIT} {NO_LAW} {NO_LIKELIHOOD}"),
    "iv poisson": (f"oim generalized {MEAN_ONLY} {NOT_TOBIT} {NO_LAW} {NO_LIKELIHOOD}"),
    "panel random": (f"eim absorb hausman {NO_IV}"),
    "panel correlated": (f"eim absorb hausman {NO_IV}"),
    "panel dynamic": (f"eim absorb heteroskedasticity normality {NO_IV} {NOT_TOBIT}"),
    "panel fixed": (
        "oim freq_weights absorb mean conditional probability left median quantile means decompose response "
        f"generalized reset plot-curve plot-calibration {NO_IV} {NOT_TOBIT} {NO_LAW} {NO_LIKELIHOOD}"
    ),
    "panel pooled": (f"absorb hausman {NO_IV}"),
    "panel fixed lad": (
        "oim freq_weights absorb mean conditional probability left median quantile means decompose response "
        f"generalized reset plot-curve plot-calibration {NO_IV} {NOT_TOBIT} {NO_LAW} {NO_LIKELIHOOD}"
    ),
    "multilevel": (f"eim absorb normality {NO_IV} {NOT_TOBIT}"),
    "multilevel hurdle": (f"eim absorb median quantile generalized normality {NO_IV} {NOT_TOBIT}"),
    "system": (
        "eim offset absorb generalized quantile-residuals heteroskedasticity normality reset diagnose "
        f"plot-distribution plot-calibration plot-residuals {NO_IV} {NOT_TOBIT}"
    ),
    "clad": (
        "oim absorb mean conditional probability left quantile decompose generalized reset diagnose plot-calibration "
        f"{NO_IV} {NOT_TOBIT} {NO_LAW} {NO_LIKELIHOOD}"
    ),
    "scls": (
        "oim absorb mean conditional probability left quantile decompose generalized reset diagnose plot-calibration "
        f"{NO_IV} {NOT_TOBIT} {NO_LAW} {NO_LIKELIHOOD}"
    ),
}

_NO_LAW = "leaves the outcome's distribution open|keeps no levels of the first stage"
_LINKED = "do not follow its law by itself"
_ONLY_SOME = "one outcome that is seen in every row"
_NO_LEVELS = "depend on the entity effects"
_NO_TEST = "test (needs a likelihood|is not offered with absorb=)"
_NO_POOLED_TEST = "test (uses a pooled fit|is about an assumption that fixed effects do not make)"

# What a cell's refusal must say. Any other error there is a fault.
REASONS = {
    **{kind: f"vcov='{kind}' (has no meaning|is not offered with absorb=)" for kind in ("oim", "opg")},
    "eim": "vcov='eim' (has no meaning|is not offered with absorb=)|no closed form for the expected information",
    "offset": "belongs to one equation|is in units of the structural error",
    "start": "start= has no meaning|without start=",
    "absorb": "absorb= is (for tobit, probit|for linear first|not offered with (method='(nls|newey)'|random terms))",
    "freq_weights": "counts copies of whole entities",
    **{name: f"There is no '{name}' target" for name in ("mean", "conditional", "probability", "left", "median")},
    "quantile": "There is no 'quantile 0.8' target",
    "decompose": "no participation and amount to split|There is no 'mean' target",
    "means": _NO_LEVELS,
    "response": f"no single observed outcome|{_NO_LEVELS}",
    "generalized": f"has no generalized residual|keeps no levels of the first stage|{_NO_LEVELS}|{_LINKED}",
    "quantile-residuals": f"{_NO_LAW}|{_NO_LEVELS}|{_LINKED}",
    "simulate": _NO_LAW,
    "score": f"score {_NO_TEST}|would have to enter the first stage too",
    "reset": f"RESET ({_NO_TEST}|is for one index)",
    "heteroskedasticity": f"heteroskedasticity ({_NO_TEST}|{_NO_POOLED_TEST})|no scale that could vary",
    "normality": f"normality ({_NO_TEST}|{_NO_POOLED_TEST}|test is for a Tobit or probit with normal errors)",
    "probit": f"probit ({_NO_TEST}|{_NO_POOLED_TEST}|test is for a Tobit)",
    "hausman": f"Hausman ({_NO_TEST}|test is for a cf.tobit fit)",
    "exogeneity": "has no instruments",
    "overidentification": "has no instruments|is just identified",
    "diagnose": "maximises no likelihood|None of the specification tests applies|A system has no diagnosis",
    "plot-curve": _NO_LEVELS,
    "plot-distribution": f"{_NO_LAW}|no observed outcome to draw|{_ONLY_SOME}",
    "plot-calibration": f"There is no 'probability' target|{_ONLY_SOME}",
    "plot-residuals": f"{_NO_LAW}|{_NO_LEVELS}|{_LINKED}",
}
