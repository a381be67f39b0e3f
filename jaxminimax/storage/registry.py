"""The classes that a file may name. Loading looks a name up here, and imports nothing."""

from typing import TypeVar

import equinox as eqx

Module = TypeVar("Module", bound=type[eqx.Module])

CLASSES: dict[str, type[eqx.Module]] = {}


def register(cls: Module) -> Module:
    """Lets `save` and `load` handle a game, or any other `eqx.Module`, of your own.

    The class is stored by its name and its fields, so both the program that saves and the one
    that loads must register it.

    Example:
        >>> @register
        ... class Sensor(eqx.Module):
        ...     name: str
    """
    if not (isinstance(cls, type) and issubclass(cls, eqx.Module)):
        raise TypeError(f"register takes a subclass of equinox.Module, got {cls!r}")
    holder = known_classes().get(cls.__name__, cls)
    if holder.__module__ != cls.__module__:
        raise ValueError(f"the name {cls.__name__} is taken by a class of {holder.__module__}")
    CLASSES[cls.__name__] = cls
    return cls


def known_classes() -> dict[str, type[eqx.Module]]:
    """Every class that can be saved, by name."""
    found, pending = {}, [eqx.Module]
    while pending:
        cls = pending.pop()
        pending += cls.__subclasses__()
        if cls.__module__.startswith("jaxminimax.games."):
            found[cls.__name__] = cls
    return found | CLASSES
