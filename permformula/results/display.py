"""A report as text or as HTML. Everything in it is text, and stays text."""

from __future__ import annotations

import textwrap
from dataclasses import field
from html import escape

from permformula.errors import printable
from permformula.records import record

WIDTH = 88


@record
class Report:
    title: str
    formula: str
    lines: list[tuple[str, str]]
    table: dict[str, list[str]] = field(default_factory=dict)  # by column
    notes: list[str] = field(default_factory=list)


def _wrapped(text: str, lead: str) -> str:
    return textwrap.fill(
        printable(text),
        WIDTH,
        initial_indent=lead,
        subsequent_indent=" " * len(lead),
        break_on_hyphens=False,
    )


def text(report: Report) -> str:
    width = max(len(name) for name, _ in report.lines)
    blocks = [
        f"{report.title}\n{_wrapped(report.formula, '  ')}",
        "\n".join(_wrapped(value, f"{name:<{width}}  ") for name, value in report.lines),
    ]
    columns = []
    for name, cells in report.table.items():
        cells = list(map(printable, [name, *cells]))
        align = str.ljust if name in ("", "verdict") else str.rjust
        columns.append([align(cell, max(map(len, cells))) for cell in cells])
    blocks.append("\n".join("  ".join(row).rstrip() for row in zip(*columns, strict=True)))
    blocks.append("\n".join(_wrapped(note, "") for note in report.notes))
    return "\n\n".join(filter(None, blocks))


# No colours of our own, so that the notebook's theme, light or dark, shows through.
_TABLE = '<table style="border-collapse:collapse;margin:0.5em 0;color:inherit;table-layout:auto">'
_ROW = '<tr style="background:none">'
_CELL = "padding:0.15em 1em 0.15em 0;vertical-align:top;border:0;"
_RULE = "border-bottom:1px solid rgba(128,128,128,0.4);white-space:nowrap;"


def _safe(text: str) -> str:
    """Notebooks typeset $...$ even in HTML, but not across elements."""
    return escape(text).replace("$", "<span>$</span>")


def _cell(tag: str, text: str, style: str) -> str:
    return f'<{tag} style="{_CELL}{style}">{_safe(text)}</{tag}>'


def _line(name: str, value: str) -> str:
    is_answer = name in ("p-value", "Verdict") or "%" in name
    heading = _cell("th", name, "text-align:left;font-weight:normal;opacity:0.7;white-space:nowrap")
    style = "text-align:left;font-weight:600" if is_answer else "text-align:left"
    return f"{_ROW}{heading}{_cell('td', value, style)}</tr>"


def html(report: Report) -> str:
    lines = "".join(_line(name, value) for name, value in report.lines)
    styles = [
        f"{_RULE}text-align:{'left' if name in ('', 'verdict') else 'right'}"
        for name in report.table
    ]
    rows = [
        ("th", list(report.table)),
        *(("td", list(row)) for row in zip(*report.table.values(), strict=True)),
    ]
    table = "".join(
        _ROW + "".join(map(_cell, [tag] * len(row), row, styles)) + "</tr>" for tag, row in rows
    )
    return (
        '<div class="permformula tex2jax_ignore mathjax_ignore" '
        'style="max-width:60em;font-variant-numeric:tabular-nums">'
        f'<div style="font-weight:600;font-size:1.1em">{_safe(report.title)}</div>'
        f"<code>{_safe(report.formula)}</code>{_TABLE}{lines}</table>"
        + (f"{_TABLE}{table}</table>" if report.table else "")
        + "".join(f'<p style="margin:0.3em 0">{_safe(note)}</p>' for note in report.notes)
        + "</div>"
    )
