"""Text and tables as Markdown."""

from __future__ import annotations

import re
from collections.abc import Sequence
from html import escape


def text(cell: str) -> str:
    """Backslashes before whatever Markdown would read as markup, and entities for what HTML would."""
    return re.sub(r"([\\`*_\[\]|$~])", r"\\\1", escape(" ".join(cell.split()), quote=False))


def table(head: Sequence[str], rows: Sequence[Sequence[str]], notes: Sequence[str], labels: int = 1) -> str:
    """`head` and `rows` hold escaped cells. The first `labels` columns are set left."""
    rule = [":--" if column < labels else "--:" for column in range(len(head))]
    lines = [f"| {' | '.join(row)} |" for row in (head, rule, *rows)]
    # A paragraph that began with a name such as "# kids" or "- x" would be a heading or a list.
    paragraph = re.sub(r"^([#+-])", r"\\\1", " ".join(map(text, notes)))
    return "\n".join([*lines, "", paragraph])
