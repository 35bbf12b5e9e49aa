"""Settings of the manual's site: `sphinx-build -W docs site`."""

import logging
import sys
from pathlib import Path

import cornerfit

sys.path.insert(0, str(Path(__file__).parents[1]))
logging.basicConfig(level=logging.WARNING)  # or the theme's code styles turn on the INFO messages of all libraries

project = "cornerfit"
release = cornerfit.__version__
extensions = ["myst_parser", "sphinx.ext.autodoc", "sphinx.ext.napoleon", "docs.builder.extension"]
exclude_patterns = [".examples_cache"]

myst_enable_extensions = ["dollarmath"]
myst_dmath_allow_space = myst_dmath_allow_digits = False  # so that "$5 or $10" stays text
myst_heading_anchors = 4
smartquotes_action = "D"  # dashes only, since quoted options are meant to be pasted

default_role = "literal"  # docstrings mark code as Markdown does
add_module_names = False
autodoc_typehints = "none"
autodoc_member_order = "bysource"
napoleon_use_param = napoleon_attr_annotations = False
toc_object_entries_show_parents = "hide"

html_theme = "furo"
html_title = f"cornerfit {release}"
html_math_renderer = "mathml"
html_static_path = ["builder/style.css"]
html_css_files = ["style.css"]
html_show_copyright = html_copy_source = False
