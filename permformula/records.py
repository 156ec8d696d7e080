"""Objects that never change once made: how to declare them, and what they work out on demand."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, TypeVar

if TYPE_CHECKING:
    from functools import cached_property as cached_property

    from typing_extensions import dataclass_transform

    T = TypeVar("T")

    @dataclass_transform(eq_default=False, frozen_default=True, field_specifiers=(field,))
    def record(cls: type[T]) -> type[T]: ...

else:

    def _fields(self: Any) -> dict[str, Any]:
        return {name: getattr(self, name) for name in self.__dataclass_fields__}

    def _restore(self: Any, fields: dict[str, Any]) -> None:
        vars(self).update(fields)
        if hasattr(self, "__post_init__"):
            self.__post_init__()

    def record(cls: type) -> type:
        """Frozen for mypy alone, as a frozen dataclass takes several times as long to make.

        A pickle holds its fields, and nothing that was worked out from them.
        """
        cls.__getstate__, cls.__setstate__ = _fields, _restore
        return dataclass(eq=False)(cls)

    class cached_property:
        """With no lock.

        Before Python 3.12, that of `functools` takes one lock for all instances of a class:
        threads queue on it, and a child forked while it is held never gets it.
        """

        def __init__(self, compute: Callable[[Any], Any]) -> None:
            self.compute, self.name, self.__doc__ = compute, compute.__name__, compute.__doc__

        def __get__(self, instance: Any, owner: Any = None) -> Any:
            if instance is None:
                return self
            value = instance.__dict__[self.name] = self.compute(instance)
            return value
