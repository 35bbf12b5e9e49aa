"""One self-contained web page about a fit."""

from __future__ import annotations

import base64
import io
from collections.abc import Callable
from functools import partial
from html import escape

from cornerfit._version import __version__
from cornerfit.display import plots
from cornerfit.display.reportable import Reportable
from cornerfit.display.summary import summarise
from cornerfit.errors import CornerfitError, extra
from cornerfit.estimation import targets
from cornerfit.writing.output import Location, writable, write_text

_STYLE = """
body{font:16px/1.5 system-ui,sans-serif;color:#1c2128;max-width:62rem;margin:2rem auto;padding:0 1.2rem}
h1{font-size:1.6rem;margin-bottom:.2rem} h2{font-size:1.2rem;margin-top:2.2rem;border-bottom:1px solid #d5d9de}
section>div{overflow-x:auto} code{background:#f1f3f5;padding:.1em .3em;border-radius:3px;overflow-wrap:anywhere}
table.dataframe{border-collapse:collapse;border-top:2px solid;border-bottom:2px solid;font-variant-numeric:tabular-nums}
.dataframe th,.dataframe td{padding:.15em .7em;text-align:right}
.dataframe tbody th{text-align:left;font-weight:normal;vertical-align:top} .dataframe thead{border-bottom:1px solid}
.note,footer{color:#57606a} footer{margin-top:3rem;font-size:90%}
.plots{display:grid;grid-template-columns:repeat(auto-fit,minmax(min(24rem,100%),1fr));gap:1.2rem} img{width:100%}
@media print{body{margin:0;font-size:11pt} section>div,img{break-inside:avoid}}
"""


def _picture(fit: Reportable, kind: str, target: str | None = None) -> str:
    figure = extra("matplotlib.figure", "plot", "A report").Figure(figsize=(5.6, 3.8), layout="constrained")
    ax = plots.plot(fit, kind, target=target, ax=figure.subplots())
    image = io.BytesIO()
    figure.savefig(image, format="svg", dpi=160, metadata={"Date": None})
    source = f"data:image/svg+xml;base64,{base64.b64encode(image.getvalue()).decode()}"
    return f'<img alt="{escape(ax.get_title("left"))}" src="{source}">'


def _offered(*parts: Callable[[], str]) -> str:
    """The parts that the model has; CLAD, say, has no distribution to draw."""
    made = []
    for part in parts:
        try:
            made.append(part())
        except CornerfitError:
            continue
    return "".join(made)


def report(fit: Reportable, path: Location) -> None:
    """Write one HTML page with the summary, effects, diagnosis and plots. It needs no other file and no network."""
    writable(path)
    fit.rows_needed()
    extra("matplotlib", "plot", "A report")
    shown: list[tuple[str, str | None]] = [("effects", None), ("curve", None)]
    if fit.default_target.name != "probability":
        shown.append(("curve", "probability"))
    shown += [("distribution", None), ("calibration", None), ("residuals", None)]
    pictures = _offered(*(partial(_picture, fit, kind, target) for kind, target in shown))
    sections = {
        "Estimates": summarise(fit, 0.05).as_html(),
        "Effects": _offered(lambda: fit.effects()._repr_html_()),
        "Diagnosis": _offered(lambda: fit.diagnose()._repr_html_()),
        "Plots": f'<div class="plots">{pictures}</div>' if pictures else "",
    }
    outcome = targets.outcome_name(fit.recipe)
    title = escape(f"{fit.title}: {fit.record.labels.get(outcome, outcome)}")
    body = "\n".join(f"<section><h2>{name}</h2>{content}</section>" for name, content in sections.items() if content)
    write_text(
        path,
        f'<!doctype html>\n<html lang="en"><head><meta charset="utf-8"><title>{title}</title>'
        f'<meta name="viewport" content="width=device-width,initial-scale=1"><style>{_STYLE}</style></head>\n'
        f"<body><h1>{title}</h1><p><code>{escape(str(fit.specification))}</code></p>\n{body}\n"
        f"<footer>Made with cornerfit {__version__}.</footer></body></html>\n",
    )
