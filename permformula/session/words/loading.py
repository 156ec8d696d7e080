"""Packages, tables and files. A script reads; it never writes."""

from __future__ import annotations

import os
from pathlib import PurePosixPath
from typing import Any
from urllib.parse import urlsplit

from permformula import limits
from permformula.data.files import read_file, read_text
from permformula.errors import FormulaError
from permformula.language.syntax import Expr, Name
from permformula.session.coercion import as_string, as_whole
from permformula.session.exchange import table_from_python
from permformula.session.repeats import tidy_name
from permformula.session.values import Frame, Vector
from permformula.session.vocabulary import Dots, Site, Values, word


def _spelled(expr: Expr) -> str:
    return expr.label.strip('"')


@word("library require", quiet=True)
def library(site: Site, package: Expr, dots: Dots) -> bool:
    """The vocabulary is always there; this makes the package's tables visible."""
    site.interpreter.libraries.attach(_spelled(package))
    return True


@word("data", quiet=True)
def data(site: Site, dots: Dots, package: str = "") -> None:
    interpreter = site.interpreter
    for _, expr in dots:
        name = Name(expr.span, _spelled(expr))
        outside = interpreter.top.parent.find(name.name) if interpreter.top.parent else None
        table = (
            outside if isinstance(outside, Frame) else interpreter.libraries.table(name, package)
        )
        if table is None:
            fix = interpreter.libraries.hint(name.name)
            raise expr.error(f"There is no table called {name.name}.", fix)
        interpreter.top.own[name.name] = table


@word("options", quiet=True)
def options(site: Site, dots: Dots) -> None:
    for name, expr in dots:
        if name == "digits":
            site.interpreter.digits = min(max(as_whole(site.value(expr)), 1), 17)


@word("trellis.par.set theme_set theme_update par set help dev.off", quiet=True)
def setting(dots: Dots) -> None:
    """These change only how R lays out a document."""


@word("readRDS read_rds read_sav read_dta")
@word("read.csv read_csv read.csv2 read.table read.delim read_tsv read_delim read.file read_excel")
def read(
    site: Site,
    file: str | None = None,
    *,
    dots: Dots,
    text: str | None = None,
    sheet: Vector | None = None,
) -> Frame:
    """The one reader finds the separator, the decimal mark and the header by itself."""
    if not site.interpreter.reads_files:
        raise FormulaError("Only a session reads files.", "Pass the path as the data.")
    for name, expr in dots:
        _check_option(site, name, expr)
    if sheet is not None and (site.word != "read_excel" or text is not None):
        raise FormulaError("Only read_excel() of a file takes a sheet.")
    if text is not None:
        table = read_text(text.encode(), "The text")
    elif file is None:
        raise FormulaError(f"{site.word}() lacks the name of a file.")
    elif urlsplit(file).scheme in ("http", "https"):
        table = read_text(_downloaded(file), PurePosixPath(urlsplit(file).path).name)
    else:
        place = site.interpreter.folder / os.path.expanduser(file)
        if os.path.exists(place) and not os.path.isfile(place):  # a device may never end
            raise FormulaError(f"{file} is not a file.")
        table = read_file(place, sheet=_sheet(sheet))
    if site.word.startswith("read."):
        table = table.rename(columns=lambda name: tidy_name(str(name)))
    return table_from_python(table)


def _sheet(sheet: Vector | None) -> str | int | None:
    if sheet is None:
        return None
    return as_string(sheet) if sheet.column.has_levels else as_whole(sheet)


_FOUND_OUT = ("sep", "dec", "delim", "stringsAsFactors", "as.is", "strip.white", "fileEncoding",
              "encoding", "show_col_types", "col_types", "check.names", "quote")  # fmt: skip


def _check_option(site: Site, name: str, expr: Expr) -> None:
    if name in _FOUND_OUT:
        return
    value: Any = as_string(site.value(expr))
    is_header = name in ("", "header", "head", "col_names") and value == "TRUE"
    if not is_header and not (name in ("na", "na.strings") and value in ("", "NA")):
        fix = "Read it with pandas, and pass the table in env=."
        raise expr.error(f"{site.word}() cannot read a file with this {name or 'argument'}.", fix)


def _downloaded(url: str) -> bytes:
    from http.client import HTTPException
    from urllib.request import urlopen

    try:
        with urlopen(url, timeout=30) as response:
            content = response.read(limits.DOWNLOAD + 1)
    except (OSError, HTTPException) as error:
        raise FormulaError(f"The address cannot be read: {error}.") from None
    if len(content) > limits.DOWNLOAD:
        raise FormulaError(f"The file is too large; the limit is {limits.DOWNLOAD:,} bytes.")
    return content


@word("url here file.path")
def path(values: Values) -> str:
    return "/".join(as_string(value) for _, value in values)
