"""Numbers with as many digits as a reader can use."""

import math


def shown(value: float, digits: int = 4, beside: float = math.inf) -> str:
    """Significant digits; more where it takes them to show a difference as small as `beside`."""
    if math.isnan(value):
        return "undefined"
    if math.isinf(value):
        return "-infinity" if value < 0 else "infinity"
    if value == 0:
        return "0"
    if 0 < beside < abs(value):
        places_apart = math.floor(math.log10(abs(value))) - math.floor(math.log10(beside))
        digits = min(15, max(digits, places_apart + 2))
    size = int(f"{value:.{digits - 1}e}".partition("e")[2])  # 0.000999 may round to 0.0010
    if not -5 < size < 15:
        return f"{value:.{digits}g}"
    text = f"{value:,.{max(0, digits - 1 - size)}f}"
    exact = "." in text and abs(float(text.replace(",", "")) - value) < 1e-12 * abs(value)
    return text.rstrip("0").rstrip(".") if exact else text


def shown_p(pvalue: float, alpha: float = math.nan) -> str:
    """Never rounded onto, or across, the significance level."""
    digits = 3 if pvalue >= 0.1 else 2
    while (
        digits < 12
        and pvalue != alpha
        and (float(f"{pvalue:.{digits}g}") - alpha) * (pvalue - alpha) <= 0
    ):
        digits += 1
    return shown(pvalue, digits)


def percent(share: float) -> str:
    return f"{100 * share:.10g}%"


def limits_text(low: float, high: float) -> str:
    low, high = float(low), float(high)
    if math.isnan(low) and math.isnan(high):
        return "none"
    return f"{shown(low, beside=high - low)} to {shown(high, beside=high - low)}"
