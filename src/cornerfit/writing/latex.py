"""Text and tables as LaTeX that pdflatex takes with no package but booktabs."""

from __future__ import annotations

import functools
import re
import unicodedata
from collections.abc import Sequence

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


def number(cell: str) -> str:
    """A printed number, with a true minus sign and raised stars."""
    bare = cell.rstrip("*")
    stars = rf"\rlap{{$^{{{cell[len(bare) :]}}}$}}" if bare != cell else ""
    return re.sub("^-", "$-$", bare) + stars


def tabular(columns: str, head: Sequence[Sequence[str]], blocks: Sequence[Sequence[str]], notes: Sequence[str]) -> str:
    """`head` holds escaped cells, and `blocks` finished lines."""
    lines = [rf"\begin{{tabular}}{{{columns}}}", r"\toprule", *map(line, head)]
    for block in blocks:
        lines += [r"\midrule", *block]
    lines += [r"\bottomrule", r"\end{tabular}"]
    if notes:
        lines.append(rf"\par\smallskip{{\footnotesize {' '.join(map(text, notes))}\par}}")
    return "\n".join(lines)


def line(cells: Sequence[str]) -> str:
    return " & ".join(cells) + r" \\"
