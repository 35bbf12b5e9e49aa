"""Text and tables as LaTeX that pdflatex takes with no package but booktabs."""

from __future__ import annotations

import functools
import re
import textwrap
import unicodedata
from collections.abc import Iterable

from cornerfit.writing.grid import Grid

_MATH = {"−": "-", "′": "'", "″": "''", "∗": "*", "∕": "/", "⁄": "/", "ο": "o", "°": r"^\circ"}
_NAMED = """≤le ≥ge ≠ne ≈approx ≡equiv ∼sim ≃simeq ∝propto ≪ll ≫gg ±pm ∓mp ×times ÷div ·cdot ⋅cdot ∘circ ∞infty ∂partial
∇nabla ∑sum ∏prod ∫int ∈in ∉notin ⊂subset ⊆subseteq ∩cap ∪cup ∅emptyset ∧wedge ∨vee ¬neg ∀forall ∃exists ⊥perp ∣mid
→rightarrow ←leftarrow ↔leftrightarrow ↑uparrow ↓downarrow ⇒Rightarrow ⇔Leftrightarrow ℓell ⊗otimes ⊕oplus √surd
∆Delta εvarepsilon ϵepsilon φvarphi ϕphi ςvarsigma ϑvartheta λlambda ΛLambda"""
_MATH |= {entry[0]: f"\\{entry[1:]}" for entry in _NAMED.split()}
_MATH |= {capital: rf"\mathrm{{{latin}}}" for capital, latin in zip("ΑΒΕΖΗΙΚΜΝΟΡΤΧ", "ABEZHIKMNOPTX", strict=True)}
# The default font encoding lacks these, so they switch to one that has them.
_IN_T1 = {"ð": r"\dh", "Ð": r"\DH", "þ": r"\th", "Þ": r"\TH", "đ": r"\dj", "Đ": r"\DJ", "ŋ": r"\ng", "Ŋ": r"\NG"}
_IN_T1 |= {"«": r"\guillemotleft", "»": r"\guillemotright", "„": r"\quotedblbase", '"': r"\textquotedbl"}
_IN_T1 |= {hooked: rf"\k{{{bare}}}" for hooked, bare in zip("ąęįǫųĄĘĮǪŲ", "aeiouAEIOU", strict=True)}
_TEXT = {
    **{char: f"\\{char}" for char in "&%$#_{}"},
    **{char: f"{{{char}}}" for char in "[]*-"},  # after a line's end they would be its options; -- is a dash
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "|": r"\textbar{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "`": r"\textasciigrave{}",
    **{char: char for char in "£€¥¢₩₫₦₱§¶©®™†‡•‰…–—‘’“”¡¿"},
    **{char: f"${command}$" for char, command in _MATH.items()},
    **{char: rf"{{\fontencoding{{T1}}\selectfont{command}}}" for char, command in _IN_T1.items()},
}


def text(cell: str) -> str:
    """Whatever a user wrote, as text. Letters such as Cyrillic or Chinese ones stay, for the preamble to set up."""
    return "".join(map(_character, unicodedata.normalize("NFC", cell)))


@functools.cache
def _character(char: str) -> str:
    if char in _TEXT:
        return _TEXT[char]
    category, name = unicodedata.category(char), unicodedata.name(char, "")
    if char.isspace() or category in ("Cc", "Cf"):
        return "" if category == "Cf" else " "
    if char.isascii():
        return char
    is_symbol = "\u2000" <= char < "\u2c00"  # some of these count as letters, such as a turned F
    same = unicodedata.normalize("NFKC", char)
    if same != char and not (is_symbol and re.search("[ħƐəא-ד]", same)):
        script = {"<super>": "superscript", "<sub>": "subscript"}.get(unicodedata.decomposition(char).split()[0])
        return rf"\text{script}{{{text(same)}}}" if script else text(same)
    if name.startswith("GREEK") and (bare := unicodedata.normalize("NFD", char)[0]) != char:
        return _character(bare)
    if "α" <= char <= "ω" or "Α" <= char <= "Ω":
        word = name.split()[-1]
        return f"$\\{word.lower() if char.islower() else word.capitalize()}$"
    if category == "Pd":
        return _TEXT["-"]
    of_another_script = (
        category[0] in "LM" and not is_symbol and not name.startswith(("GREEK", "COMBINING", "MODIFIER"))
    )
    return char if of_another_script else f"{{[}}U+{ord(char):04X}{{]}}"


def table(grid: Grid) -> str:
    """A `tabular` with its notes below. Numbers with marks are centred under stacked headings, as journals do."""

    def line(cells: Iterable[str]) -> str:
        return " & ".join(cells) + r" \\"

    def number(cell: str) -> str:
        bare = cell.rstrip("*") if grid.marks else cell
        stars = rf"\rlap{{$^{{{cell[len(bare) :]}}}$}}" if bare != cell else ""
        return (f"$-${text(bare[1:])}" if bare.startswith("-") else text(bare)) + stars

    names, width = grid.labels, len(grid.head[0])
    columns = "l" * names + ("c" if grid.marks else "r") * (width - names)
    lines = [rf"\begin{{tabular}}{{{columns}}}", r"\toprule"]
    lines += [line(map(_stacked if grid.marks else text, row)) for row in grid.head]
    for heading, rows in grid.blocks:
        lines.append(r"\midrule")
        if heading:
            lines.append(line([rf"\multicolumn{{{width}}}{{l}}{{\emph{{{text(heading)}}}}}"]))
        lines += [line([*map(text, row[:names]), *map(number, row[names:])]) for row in rows]
    lines += [r"\bottomrule", r"\end{tabular}"]
    if grid.footnotes:
        lines.append(rf"\par\smallskip{{\footnotesize {' '.join(map(text, grid.footnotes))}\par}}")
    return "\n".join(lines)


def _stacked(heading: str) -> str:
    """A long heading on several lines, or a few models would be wider than the page."""
    lines = [text(line) for line in textwrap.wrap(heading, 12, break_long_words=False)]
    return "".join(lines) if len(lines) < 2 else r"\shortstack{" + r"\\".join(lines) + "}"
