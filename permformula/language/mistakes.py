"""What to say about text that is not a formula, and about R that we do not run."""

import re

from lark import UnexpectedInput

from permformula.errors import FormulaError, Span
from permformula.language.syntax import Call, Expr

EXAMPLE = "mean(weight) ~ group | shuffle(1000)"
_IN_A_SESSION = "Run several statements in a session: pf.Session().run(script), or a %%pf cell."

# Found anywhere outside quotes, these explain a failure better than the token it stopped at.
_STATEMENTS = {
    r"(?<=[\w)] )<-|<-(?=\s*[^\d\s.])|->|^\s*[\w.]+\s*(?:=(?!=)|<-)": (
        "A formula is one expression, and cannot assign.",
        _IN_A_SESSION,
    ),
    r"<-": ("<- is R's assignment.", "To compare with a negative number, add a space: x < -1."),
    r";": ("A formula is one expression.", _IN_A_SESSION),
}
_SLIPS = {
    r"(?<![\w.])do\s*\([^()]*\)(?=[ \t]*[\w.{(])": (
        "A * is missing after do().",
        "Write do(1000) * and then what to repeat.",
    ),
    r"[\u2018\u2019\u201c\u201d]": ("This quote is curly.", "Type a straight one: \" or '."),
    r"[\u2212\u2013\u2014]": ("This dash is not a minus sign.", "Type -."),
    r"[\u02dc\u223c\uff5e]": ("This is not the keyboard's tilde.", "Type ~."),
}

_CLOSING = {"(": ")", "[": "]", "{": "}"}

_PLOTS = "Draw a result in Python: result.plot() shows the resamples, with the tail filled in."
_DPLYR = "Write expressions in the formula, and keep rows with a step: | where(age > 30)."
_INSTEAD = {
    r"gf_\w+|ggplot|histogram|hist|dotPlot|densityplot|bwplot|xyplot|boxplot|plot": _PLOTS,
    r"set\.seed": "Give the seed to the call: pf.run(formula, data, rng=123).",
    r"library|require|data|read[._]csv": "Load the table in Python, and pass it to pf.run().",
    r"mutate|select|transform|summari[sz]e|group_by": _DPLYR,
    r"replicate": "Write do(1000) * mean(~ y, data = resample(D)).",
    r"t[._]test": "Write t(y) ~ g, or t(y) | test(null=0); the result shows the classical p-value.",
    r"(prop|binom)[._]test": "Write prop(240, n=428) | simulate(all, p=0.5), or prop(y) ~ g.",
    r"x?chisq[._]test|fisher\.test": "Write chisq(y) ~ g, or chisq(c(30, 20, 10)) | simulate().",
    r"cor[._]test": "Write cor(y) ~ x.",
    r"wilcox\.test|kruskal\.test": "Write mean(rank(y)) ~ g, or F(rank(y)) ~ g for more groups.",
    r"(veg)?dist|adonis2?|mantel": (
        'Write anova(.) ~ lm(dist(., "bray") ~ a + b), or cor(dist(a, b)) ~ dist(x).'
    ),
    r"power\.\w+\.test": "Write t(y) ~ g | power(effect=2, n=c(20, 40)), on a pilot table.",
    r"TukeyHSD": "Write pairwise(mean(y)) ~ g.",
    r"table|xtabs": "Write tally(a ~ b).",
    r"x?[pqdr](norm|t|chisq|f|binom)": "For a theoretical distribution, use scipy.stats in Python.",
    r"avg|average": "Write mean().",
    r"std|stdev": "Write sd().",
    r"boot|bootstrap": "The bootstrap is called resample().",
    r"permute|permutation": "Permuting is called shuffle().",
}


def instead_of(function: str) -> str:
    """What to write in place of a function that users know from elsewhere."""
    return next((fix for name, fix in _INSTEAD.items() if re.fullmatch(name, function)), "")


def refuse_foreign_call(expr: Expr) -> None:
    if isinstance(expr, Call) and (fix := instead_of(expr.function)):
        where = " in this place" if expr.function in ("dist", "vegdist") else ""
        raise expr.error(f"{expr.function}() is not supported{where}.", fix)


def script_syntax_error(expr: Expr) -> FormulaError:
    assert isinstance(expr, Call)
    if expr.function == "<-":
        return expr.error(*_STATEMENTS["<-"])
    return expr.error(
        f"This use of {expr.function} cannot be planned ahead.",
        "Run it with pf.run(), or in a session.",
    )


def syntax_error(source: str, error: UnexpectedInput | None, is_script: bool) -> FormulaError:
    """With no `error`, the text is in the grammar, but is not one expression."""
    bare = re.sub(
        r""""(?:[^"\\]|\\.)*"|'(?:[^'\\]|\\.)*'|`[^`]+`|#[^\n]*""",
        lambda found: (" " if found[0][0] == "#" else "_") * len(found[0]),
        source,
    )
    if not bare.strip():
        return FormulaError("The formula is empty.", f"For example: {EXAMPLE}")
    slips = _SLIPS if is_script or "{" in bare else _STATEMENTS | _SLIPS
    for pattern, (cause, fix) in slips.items():
        if found := re.search(pattern, bare):
            return FormulaError(cause, fix, Span(source, *found.span()))
    if found := re.search("[\"'`]", bare):
        span = Span(source, *found.span())
        return FormulaError("This quote is never closed.", f"Add the closing {found[0]}.", span)
    if error is None:
        return FormulaError("A formula is one expression, and cannot assign.", _IN_A_SESSION)
    return _bracket_error(source, bare) or _token_error(source, error)


def _bracket_error(source: str, bare: str) -> FormulaError | None:
    opened = []
    for found in re.finditer(r"[()\[\]{}]", bare):
        if found[0] in "([{":
            opened.append(found)
        elif not opened or opened.pop()[0] + found[0] not in ("()", "[]", "{}"):
            fix = "Remove it, or add the opening one."
            return FormulaError("This bracket closes nothing.", fix, Span(source, *found.span()))
    if not opened:
        return None
    fix = f"Add the closing {_CLOSING[opened[-1][0]]}."
    return FormulaError("This bracket is never closed.", fix, Span(source, *opened[-1].span()))


def _token_error(source: str, error: UnexpectedInput) -> FormulaError:
    token, start = getattr(error, "token", None), error.pos_in_stream or 0
    if token is None:
        fix = "Put a column name with unusual characters in backticks: `growth %`."
        span = Span(source, start, start + 1)
        return FormulaError(f"The character {source[start]!r} has no meaning here.", fix, span)
    span = Span(source, start, start + len(token))
    if token.type == "$END":
        end = len(source.rstrip())
        cause, fix = "The formula stops too early.", f"Finish it, as in {EXAMPLE}"
        span = Span(source, end, end + 1)
    elif token.type == "ELSE" or token.type == "_END":
        cause, fix = "This statement is not complete.", "Finish it, or remove it."
    elif token.type == "EQUALS":
        cause, fix = "A single = only names an argument.", "To compare, write ==."
    elif token in ("and", "or", "in"):
        symbol = {"and": "&", "or": "|", "in": "%in%"}[token]
        cause, fix = f"Formulas follow R, which has no word '{token}'.", f"Write {symbol}."
    elif token.type in ("NAME", "NUMBER", "STRING"):
        cause = f"An operator or a comma is missing before {token}."
        fix = "Put | before each step, and a column name with spaces in backticks: `plot size`."
    elif token.type == "COMPARE" and "SIGN" in getattr(error, "expected", ()):
        cause, fix = "This comparison has no value of its own before it.", "Write a < x & x < b."
    elif token.type == "LPAR":
        cause, fix = "Only a function's name can stand before (.", "To multiply, write *."
    elif token.type == "COMMA" and "TILDE" in getattr(error, "expected", ()):
        cause = "A comma only separates the arguments of a function."
        fix = "Join columns with + and steps with |; a table goes in pf.run(formula, data)."
    else:
        cause, fix = f"Something is missing before this {token}", f"Compare with: {EXAMPLE}"
    return FormulaError(cause, fix, span)
