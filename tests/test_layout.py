"""The package's shape: no circle of imports, and families that can be taken out."""

import graphlib
import re
import shutil
import subprocess
import sys
from pathlib import Path

import grimp
import pytest

import cornerfit as cf
from cornerfit.estimators import FAMILIES

OTHERS_FIT = """
import sys, warnings, numpy as np, cornerfit as cf
from tests.models import CALLS, everything
warnings.simplefilter("ignore")
assert "without" in cf.__file__ and not any(hasattr(cf, name) for name in sys.argv[2:])
table = everything(np.random.default_rng(1))
for name, call in CALLS.items():
    if not name.startswith(tuple(sys.argv[1].split())):
        call(table).save("fit.json")
        assert np.isfinite(cf.load("fit.json").params).all()
assert CALLS["tobit"](table).diagnose().verdict
"""


def test_no_file_imports_itself_through_others():
    """Imports inside functions and under TYPE_CHECKING count. The package's own names are for editors alone."""
    graph = grimp.build_graph("cornerfit", cache_dir=None)
    imports = {module: graph.find_modules_directly_imported_by(module) - {"cornerfit"} for module in graph.modules}
    assert len(list(graphlib.TopologicalSorter(imports).static_order())) == len(graph.modules)


@pytest.mark.parametrize(("family", "calls"), [("quantile", "clad scls"), ("panel", "panel")])
def test_a_family_goes_with_its_folder_and_its_line(family, calls, tmp_path):
    package = shutil.copytree(Path(cf.__file__).parent, tmp_path / "without" / "cornerfit")
    shutil.rmtree(package / "families" / family)
    listed = package / "estimators.py"
    listed.write_text(re.sub(f' *"{family}": .*\n', "", listed.read_text("utf-8")), "utf-8")
    paths = f"import sys; sys.path[:0] = {[str(package.parent), str(Path(__file__).parents[1])]!r}"
    command = [sys.executable, "-c", paths + OTHERS_FIT, calls, *FAMILIES[family]]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, encoding="utf-8")
    assert done.returncode == 0, done.stderr


def test_the_command_loads_only_what_a_tobit_needs():
    code = "import sys; from cornerfit.cli import main; main(['tobit', 'mroz', 'hours ~ educ']); print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", code], capture_output=True, encoding="utf-8").stdout.split()
    assert "cornerfit.families.censored.tobit" in loaded
    heavy = [f"scipy.{name}" for name in ("optimize", "stats", "interpolate", "integrate", "spatial")]
    assert not {*heavy, "matplotlib", "formulaic", "polars", "cornerfit.families.instrumented"} & set(loaded)
