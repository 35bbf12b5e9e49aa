"""What Sphinx needs to make a site of plain Markdown: the navigation, the examples' output, formulas and the API."""

import re
from pathlib import Path

from docutils import nodes
from math_core import LatexToMathML
from sphinx.transforms import SphinxTransform

from cornerfit.results import fit
from docs.builder import examples


def add_navigation(app, name, source):
    """The lists under "Contents" on the first page. Sphinx warns of any page that they leave out."""
    if name == app.config.root_doc:
        for part in source[0].partition("\n## Contents\n")[2].split("\n### ")[1:]:
            pages = [f"{title} <{page}>" for title, page in re.findall(r"^- \[(.+?)\]\((.+?)\.md\)", part, re.M)]
            pages = [page.replace(f"<{name}>", "<self>") for page in pages]
            source[0] += "\n".join(["\n```{toctree}", ":hidden:", f":caption: {part.splitlines()[0]}", *pages, "```\n"])


class ShowOutput(SphinxTransform):
    """Puts what each example shows below the line that shows it."""

    default_priority = 200

    def apply(self):
        page = Path(self.env.doc2path(self.env.docname))
        blocks = iter(list(self.document.findall(nodes.literal_block)))
        for example, steps in zip(examples.examples(page), examples.recorded_or_run(page), strict=True):
            block = next(block for block in blocks if block.astext().strip() == example.code.strip())
            if not example.pasted:
                shown = [node for step in steps for node in _nodes_of(step, example.language)]
                block.replace_self(nodes.container("", *shown, classes=["example"]))


def _nodes_of(step, language):
    code = step.code.strip("\n")
    yield nodes.literal_block(code, code, language=language)
    if step.output:
        yield nodes.literal_block(step.output, step.output, language="text", classes=["output"])
    for figure in step.figures:
        yield nodes.image(uri=f"/{examples.CACHE.name}/{figure}", alt=f"The figure from {code.splitlines()[-1]}")


def write_math(translator, node):
    """As MathML, which browsers typeset with no script and no network."""
    is_block = isinstance(node, nodes.math_block)
    latex = node.astext().replace("'", r"\text{′}")  # Chromium shrinks a prime in a superscript to a speck
    mathml = LatexToMathML().convert_with_local_state(latex, displaystyle=is_block)
    translator.body.append(f'<div class="math">{mathml}</div>' if is_block else mathml)
    raise nodes.SkipNode


def skip_internal(app, what, name, member, skip, options):
    return True if name in fit._INTERNAL or name in fit.Fit.__dataclass_fields__ else None


def keep_prose(app, what, name, member, options, lines):
    """Docstrings are plain text, in which the bars of E[y|x] and the stars of "lead*" are no markup."""
    if what == "module":  # its docstring is for those who read the source
        lines.clear()
    if what == "property" and lines:  # or the words before a colon are taken for its type
        lines[0] = lines[0].replace(": ", "; ")
    for number, line in enumerate(lines):
        if line.lstrip().startswith(">>>"):
            break
        lines[number] = re.sub(r"(`[^`]*`)|([|*])", lambda found: found[1] or f"\\{found[2]}", line)


def setup(app):
    app.connect("source-read", add_navigation)
    app.connect("env-get-outdated", lambda app, env, *changes: env.found_docs)  # output changes with the package
    app.connect("autodoc-skip-member", skip_internal)
    app.connect("autodoc-process-docstring", keep_prose, priority=100)
    app.add_transform(ShowOutput)
    app.add_html_math_renderer("mathml", (write_math, None), (write_math, None))
