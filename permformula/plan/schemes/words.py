"""The phrases from which a scheme describes itself."""

from __future__ import annotations

from permformula.records import record


@record
class Words:
    """What a scheme needs to describe itself."""

    y: str
    right: str  # the groups, the second column, or the tested term
    measured: str
    null: float | None  # the value that is tested
    is_adjusted: bool = False  # the model has other terms
    side: str = ""  # "greater" or "less", where the user asked for one
    carried: str = ""  # the responses and their sampling weights

    @property
    def subject(self) -> str:
        """What is measured, with its article; "Cohen's d" takes none."""
        is_named = self.measured.split()[0].endswith("'s")
        return self.measured if is_named else f"the {self.measured}"

    @property
    def unlike(self) -> str:
        """As in "it is not 5"."""
        return f"{self.side} than" if self.side else "not"

    def sided(self, finding: str) -> str:
        """A shuffle shows that something differs, and not that means or slopes do."""
        if not self.side:
            return finding
        return f"{finding}: the statistic is {self.side} than chance would make it"
