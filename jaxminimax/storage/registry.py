"""The classes that a file may name. Loading looks a name up here, and imports nothing."""

from jaxminimax.games.ball import Ball
from jaxminimax.games.delay import Delayed
from jaxminimax.games.drift import DriftingRegression
from jaxminimax.games.mixing import Experts, Mixture
from jaxminimax.games.regression import Regression
from jaxminimax.games.simplex import Simplex
from jaxminimax.games.tracking import Banded, Bounded, Innovations, Smooth, StateSpace, Tracking
from jaxminimax.games.tracking.clipped import Clipped

# These names and the classes' field names are part of the file format.
_GAMES = (
    Ball,
    Clipped,
    Delayed,
    DriftingRegression,
    Experts,
    Mixture,
    Regression,
    Simplex,
    Tracking,
)
_PARTS = (Banded, Bounded, Innovations, Smooth, StateSpace)
CLASSES: dict[str, type] = {cls.__name__: cls for cls in _GAMES + _PARTS}


def register[Class: type](cls: Class) -> Class:
    """Lets `save` and `load` handle a game of your own, or any Equinox module or dataclass.

    The class is stored by its name and its fields, so both the program that saves and the one
    that loads must register it.

    Example:
        >>> import dataclasses
        >>> @register
        ... @dataclasses.dataclass
        ... class Sensor:
        ...     name: str
    """
    if not (isinstance(cls, type) and hasattr(cls, "__dataclass_fields__")):
        raise TypeError(f"register takes an Equinox module's class or a dataclass, got {cls!r}")
    holder = CLASSES.get(cls.__name__, cls)
    if holder.__module__ != cls.__module__:
        raise ValueError(f"the name {cls.__name__} is taken by a class of {holder.__module__}")
    CLASSES[cls.__name__] = cls
    return cls
