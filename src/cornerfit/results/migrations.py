"""Saved fits of earlier formats, brought up to the present one. Each step works on the JSON document."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

Document = dict[str, Any]


def _from_format_1(document: Document) -> Document:
    return document


STEPS: dict[int, Callable[[Document], Document]] = {1: _from_format_1}
