"""The subcommand of an estimator."""

from __future__ import annotations

import inspect
import json
from collections.abc import Sequence
from typing import Any

from cornerfit import api
from cornerfit.api._options import Options
from cornerfit.cli import Parser, options


def run(name: str, arguments: Sequence[str]) -> None:
    function = api.estimator(name)
    parser = Parser(prog=f"cornerfit {name}", description=inspect.getdoc(inspect.getmodule(function)))
    parser.add_argument("file", type=options.data_file, metavar="FILE", help="a data file, or mroz, affairs or jtrain")
    parser.add_argument("formula", metavar="FORMULA", help='in quotes, such as "y ~ x + I(x**2) + C(group)"')
    names = options.add_function_options(parser, function, "the model")
    options.add_options(
        parser.add_argument_group("all models"), Options.__annotations__, options.described(Options), set()
    )
    parser.add_argument("--effects", action="store_true", help="also give the average partial effects")
    parser.add_argument("--format", choices=["text", "json"], default="text")
    parsed = vars(parser.parse_args(arguments))
    fit = function(
        parsed["formula"],
        parsed["file"],
        **{k: v for k, v in parsed.items() if k in (*names, *Options.__annotations__)},
    )
    effects = fit.effects() if parsed["effects"] else None
    if parsed["format"] == "text":
        print("\n\n".join(str(part) for part in (fit.summary(), effects) if part is not None))
        return
    document: dict[str, Any] = {
        "params": fit.params.to_dict(),
        "bse": fit.bse.to_dict(),
        "llf": fit.llf,
        "nobs": fit.nobs,
    }
    print(json.dumps(document | ({} if effects is None else {"effects": effects.to_dict("index")}), indent=2))
