"""Scripts and R Markdown documents, run from top to bottom, to the terminal or into one page."""

from __future__ import annotations

import base64
import re
import warnings
from collections.abc import Iterator
from html import escape
from pathlib import Path
from typing import Any, NamedTuple

from permformula.errors import FormulaError
from permformula.session.libraries import extra
from permformula.session.screens import Screen
from permformula.session.session import Session

_CHUNK = re.compile(r"^[ \t]*```+[ \t]*\{r\b([^\n]*)\n(.*?)^[ \t]*```+[ \t]*$", re.S | re.M)
_STYLE = """body { max-width: 50rem; margin: 2rem auto; padding: 0 1rem; font: 1rem/1.5 sans-serif }
pre { overflow-x: auto; padding: .5rem .8rem; line-height: 1.3 } pre.code { background: #f3f3f3 }
pre.error { border-left: 3px solid #D55E00 } img { max-width: 100% }"""


class Chunk(NamedTuple):
    prose: str  # what stands before it
    code: str
    line: int  # how many lines stand before the code
    options: str

    def says(self, option: str, value: bool) -> bool:
        """In knitr's way, `eval=FALSE`, or in Quarto's, `#| eval: false`."""
        word = "T(RUE)?" if value else "F(ALSE)?"
        quarto = rf"^#\|\s*{option}:\s*{value}"
        return bool(
            re.search(rf"\b{option}\s*=\s*{word}\b", self.options)
            or re.search(quarto, self.code, re.M | re.I)
        )


def chunks(text: str, is_script: bool) -> Iterator[Chunk]:
    if is_script:
        yield Chunk("", text, 0, "")
        return
    start = 0
    if header := re.match(r"---\n(.*?)\n---\n", text, re.S):
        title, start = re.search(r"^title:\s*(.*)", header[1], re.M), header.end()
        yield Chunk("# " + title[1].strip('"') if title else "", "", 0, "")
    for found in _CHUNK.finditer(text, start):
        yield Chunk(
            text[start : found.start()], found[2], text.count("\n", 0, found.start(2)), found[1]
        )
        start = found.end()
    yield Chunk(text[start:], "", 0, "")


class Page(Screen):
    def __init__(self) -> None:
        super().__init__()
        self.parts: list[str] = []

    def block(self, text: str, kind: str = "output") -> None:
        opening = f'<pre class="{kind}">'
        if kind == "output" and self.parts and self.parts[-1].startswith(opening):
            opening = self.parts.pop().removesuffix("</pre>")
        self.parts.append(f"{opening}{escape(text)}</pre>")

    def write(self, text: str) -> None:
        self.block(text)

    def result(self, result: Any) -> None:
        self.flush()
        self.parts.append(result._repr_html_())

    def draw(self, plot: Any) -> None:
        image = base64.b64encode(plot._repr_png_()).decode()
        self.parts.append(f'<img alt="{escape(repr(plot))}" src="data:image/png;base64,{image}">')

    def prose(self, text: str) -> None:
        """Any HTML in it stays text, and it fetches no pictures."""
        if text.strip():
            markdown = extra("markdown_it", "A page").MarkdownIt("js-default").disable("image")
            self.parts.append(markdown.render(text))

    def html(self, title: str) -> str:
        head = ["<!doctype html>", '<meta charset="utf-8">', f"<title>{escape(title)}</title>"]
        return "\n".join([*head, f"<style>{_STYLE}</style>", *self.parts, ""])


def run_document(path: Path, session: Session, page: Page | None) -> None:
    """As in knitr, an error stops the document unless its chunk says `error=TRUE`."""
    try:
        text = path.read_text(encoding="utf-8-sig", errors="replace")
    except OSError as error:
        raise FormulaError(f"The file {path} cannot be read: {error.strerror}.") from None
    interpreter = session._interpreter
    interpreter.folder, screen = path.parent, page or interpreter.screen
    for chunk in chunks(text, path.suffix.lower() == ".r"):
        is_hidden = chunk.says("include", False)
        if page:
            page.prose(chunk.prose)
            if chunk.code.strip() and not is_hidden and not chunk.says("echo", False):
                page.block(re.sub(r"^#\|.*\n", "", chunk.code, flags=re.M), "code")
        if chunk.says("eval", False):
            continue
        interpreter.screen = Page() if is_hidden else screen
        try:
            with warnings.catch_warnings():
                if page:
                    warnings.showwarning = lambda message, *_, **__: interpreter.screen.text(
                        f"Warning: {message}\n"
                    )
                session.run("\n" * chunk.line + chunk.code)
        except FormulaError as error:
            if page:
                page.block(str(error), "error")
            if not chunk.says("error", True):
                raise
            if not page:
                screen.text(f"{error}\n")
