"""Permutation and bootstrap inference, written as R-style formulas."""

from typing import TYPE_CHECKING, Any

from permformula.api import compile, dataset, run
from permformula.errors import FormulaError

if TYPE_CHECKING:
    from permformula.compiled import Plan, Power, Result
    from permformula.session.session import Session

__all__ = ["FormulaError", "Plan", "Power", "Result", "Session", "compile", "dataset", "run"]


def load_ipython_extension(shell: Any) -> None:
    """`%load_ext permformula` adds the `%%pf` cell."""
    from permformula.session.magic import register

    register(shell)


def __getattr__(name: str) -> Any:
    """These need numba or the package's metadata, which are slow to load."""
    if name in ("Plan", "Power", "Result"):
        from permformula import compiled

        return getattr(compiled, name)
    if name == "Session":
        from permformula.session.session import Session

        return Session
    if name == "__version__":
        from importlib.metadata import version

        return version("permformula")
    raise AttributeError(f"module 'permformula' has no attribute {name!r}")
