"""A progress bar, for runs that turn out to be long."""

import sys
import time
import warnings
from typing import Any

PATIENCE = 1.0  # seconds


def _is_watched() -> bool:
    return "ipykernel" in sys.modules or bool(sys.stderr and sys.stderr.isatty())


class Progress:
    """`wanted` is True, False, or None for a bar on long runs that someone is watching."""

    def __init__(self, total: int, wanted: bool | None, unit: str = " resamples") -> None:
        self.unit = unit
        self.total, self.wanted, self.bar = total, wanted, None
        self.due = time.monotonic() + (0 if wanted else PATIENCE)

    def show(self, done: int) -> None:
        if self.bar is None and time.monotonic() >= self.due:
            self.bar = (
                self._open(done) if self.wanted or (self.wanted is None and _is_watched()) else None
            )
        if self.bar is not None:
            self.bar.update(done - self.bar.n)

    def _open(self, done: int) -> Any:
        with warnings.catch_warnings():  # without ipywidgets, tqdm complains and then uses text
            warnings.simplefilter("ignore")
            from tqdm.auto import tqdm
        return tqdm(total=self.total, initial=done, unit=self.unit, unit_scale=True, leave=False)

    def close(self) -> None:
        if self.bar is not None:
            self.bar.close()
