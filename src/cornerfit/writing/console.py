"""Text that standard output can take. On Windows a redirected stream has a code page, with few symbols in it."""

from __future__ import annotations

import re
import sys
import unicodedata

_PLAIN = {"−": "-", "–": "-", "—": "-", "≤": "<=", "≥": ">=", "≠": "!=", "≈": "~", "±": "+/-", "·": "*", "×": "x"}
_PLAIN |= {"²": "^2", "³": "^3", "√": "sqrt", "∞": "inf", "→": "->", "‘": "'", "’": "'", "′": "'", "“": '"', "”": '"'}


def printable(text: str) -> str:
    """`text`, with whatever standard output's encoding lacks spelt out. The stream itself is the user's to set."""
    encoding = getattr(sys.stdout, "encoding", None) or "utf-8"
    if _fits(text, encoding):
        return text
    spelling = {ord(char): _spelt(char) for char in set(text) if not _fits(char, encoding)}
    return "\n".join(_aligned(line, spelling) for line in text.split("\n"))


def _fits(text: str, encoding: str) -> bool:
    try:
        text.encode(encoding)
    except UnicodeEncodeError:
        return False
    return True


def _spelt(char: str) -> str:
    if char in _PLAIN:
        return _PLAIN[char]
    same = unicodedata.normalize("NFKC", char)  # the micro sign is then mu, and a subscript its digit
    if greek := re.fullmatch(r"GREEK (SMALL|CAPITAL) LETTER (\w+)", unicodedata.name(same[0], "")):
        name = greek[2].lower().replace("lamda", "lambda")
        return name if greek[1] == "SMALL" else name.capitalize()
    # An escape, unlike a question mark or a dropped accent, keeps two names apart.
    return same.encode("ascii", "backslashreplace").decode()


def _aligned(line: str, spelling: dict[int, str]) -> str:
    """A longer spelling takes its room from the gaps after it, so that columns stay in line."""
    done, width = "", 0
    for cell, gap in re.findall(r"(.+?)( {2,}|$)", line):
        done, width = done + cell.translate(spelling), width + len(cell) + len(gap)
        done += " " * max(width - len(done), 2) if gap else ""
    return done
