"""Numbers as people write them: `1,234.5`, `1.234,5`, `$12`, `45%`."""

import re
from collections.abc import Collection

_CURRENCIES = "$€£¥₹₩₽₺₪₫₱₦฿¢￥"
_GAPS = " '\u2019\xa0\u202f"


def _pattern(mark: str, other: str) -> re.Pattern[str]:
    whole = rf"\d+|[1-9]\d{{0,2}}(?:[{other}{_GAPS}]\d{{3}})+"
    digits = rf"(?:(?:{whole})(?:[{mark}]\d*)?|[{mark}]\d+)"
    sign, currency = "[-+\u2212]", f"[{_CURRENCIES}]"
    return re.compile(
        rf"{sign}?(?:{digits}(?:[eE][-+]?\d+|\s?[%{_CURRENCIES}])?|(?i:inf|infinity))"
        rf"|(?:{sign}?{currency}\s?|{currency}\s?{sign}){digits}"
        rf"|(?:\({currency}\s?|{currency}\s?\(){digits}\)"  # a debt, as accountants write it
    )


_OTHER = {".": ",", ",": "."}
_WRITTEN = {mark: _pattern(mark, other) for mark, other in _OTHER.items()}
_PLAIN = {
    mark: str.maketrans(f"{mark}(\u2212", ".--", f"{other}{_GAPS}{_CURRENCIES})")
    for mark, other in _OTHER.items()
}


def is_numeral(text: str) -> bool:
    return bool(_WRITTEN["."].fullmatch(text) or _WRITTEN[","].fullmatch(text))


def possible_marks(cells: Collection[str]) -> str:
    """The decimal marks under which every cell is a number."""
    return "".join(mark for mark, written in _WRITTEN.items() if all(map(written.fullmatch, cells)))


def decimal_mark(cells: Collection[str], usual: str) -> str:
    """The mark to read a column by, or "" if it is no numbers or could be misread 1,000-fold.

    `usual` is the decimal mark of the file that the cells come from, or "" if that is not known.
    """
    marks = possible_marks(cells)
    if not marks:
        return ""
    text = "".join(cells)
    if len(marks) == 1:
        # Among 1.125 and 2.375, one mistyped 1,2 must not make thousands of the rest.
        mixed = "." in text and "," in text
        settled = not mixed or marks == usual or any("." in c and "," in c for c in cells)
        return marks if settled else ""
    if "$" in text or "£" in text:
        usual = usual or "."
    if "," in text:
        return usual
    return "" if "." in text and usual == "," else "."


def in_one_unit(cells: Collection[str]) -> bool:
    """Not dollars beside euros, nor 45% beside a 45 that may mean the same."""
    text = "".join(cells)
    if "%" in text:
        return all("%" in cell or not cell.strip("0.,") for cell in cells)
    return sum(sign in text for sign in _CURRENCIES) < 2


def read_number(cell: str, mark: str) -> int | float:
    """Whole numbers stay exact. 45% is 0.45, as a spreadsheet holds it."""
    plain = "".join(cell.translate(_PLAIN[mark]).split())
    if plain.endswith("%"):
        return float(f"{plain[:-1]}e-2")
    if len(plain) < 300 and plain.lstrip("+-").isdecimal():
        return int(plain)
    return float(plain)
