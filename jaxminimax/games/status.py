"""Bad values: an error where the value is known, and NaN with a status under tracing."""

from collections.abc import Iterator
from typing import Any

import equinox as eqx
import jax
import jax.core
import jax.numpy as jnp
from jaxtyping import Array, ArrayLike, Int

_DEFINED: "dict[int, Status]" = {}


class _Members(type):
    """Makes `Status` read like an `IntEnum`, though one that any module may add to."""

    def __getattr__(cls, name: str) -> "Status":
        raise AttributeError(f"no status is called {name}")

    def __getitem__(cls, name: str) -> "Status":
        return {member.name: member for member in cls}[name]

    def __iter__(cls) -> Iterator["Status"]:
        return iter(sorted(_DEFINED.values()))

    def __len__(cls) -> int:
        return len(_DEFINED)


class Status(int, metaclass=_Members):
    """Why a strategy, state or result holds NaN. `Status(int(result.status)).message` says it.

    Each game defines its own. The numbers are stored in saved states, so a member keeps its number
    for good. Those from 1000 up are left for games outside the library.
    """

    name: str
    value: int
    message: str

    def __new__(cls, code: Any) -> "Status":
        if int(code) not in _DEFINED:
            raise ValueError(f"{code} is not a valid Status")
        return _DEFINED[int(code)]

    @classmethod
    def define(cls, name: str, code: int, message: str) -> "Status":
        """A new member, which is then also `Status.<name>`."""
        if code in _DEFINED and _DEFINED[code].name != name:
            raise ValueError(f"status {code} is {_DEFINED[code].name} already")
        if getattr(cls, name, code) != code:
            raise ValueError(f"the name {name} is taken")
        member = _DEFINED[code] = int.__new__(cls, code)
        member.name, member.value, member.message = name, code, message
        setattr(cls, name, member)
        return member

    def __repr__(self) -> str:
        return f"<Status.{self.name}: {self.value}>"

    def __str__(self) -> str:
        return str(self.value)


OK = Status.define("OK", 0, "nothing is wrong")
PAST_HORIZON = Status.define("PAST_HORIZON", 1, "a round was played past the game's horizon")
NON_FINITE_OUTCOME = Status.define(
    "NON_FINITE_OUTCOME",
    2,
    "an outcome is infinite, too large for its dtype, or NaN where the game has no gap. With a "
    "fixed horizon, gaps must be known in advance: declare them, or use horizon=None",
)
BAD_BOUND = Status.define("BAD_BOUND", 3, "bound must be finite and not negative")
BAD_WEIGHT = Status.define(
    "BAD_WEIGHT",
    20,
    "weight must be finite, symmetric and positive definite",
)
BROKEN_IDENTITY = Status.define(
    "BROKEN_IDENTITY",
    51,
    "the regret identity fails beyond rounding, so the scores cannot be trusted: the game is too "
    "ill-conditioned for this dtype, or the state is not from this strategy",
)


def first_fault(*checks: tuple[ArrayLike, Status] | Array) -> Int[Array, ""]:
    """The first status that is not OK. A check is a status, or `(condition, status if not)`."""
    status = jnp.zeros((), jnp.int32)
    for check in reversed(checks):
        if isinstance(check, tuple):
            status = jnp.where(jnp.all(check[0]), status, jnp.int32(int(check[1])))
        else:
            status = jnp.where(check == 0, status, check)
    return status


def is_concrete(tree: Any) -> bool:
    """Whether every value in the pytree is known now, rather than traced."""
    return not any(isinstance(leaf, jax.core.Tracer) for leaf in jax.tree.leaves(tree))


def raise_if_known(status: Array) -> None:
    """Raises `ValueError` with the status's message, unless it is OK or traced."""
    if is_concrete(status) and (code := int(status)):
        raise ValueError(Status(code).message)


def poison[Tree](tree: Tree, status: Array) -> Tree:
    """Makes every float NaN unless the status is OK. As a product, it reaches gradients too."""

    def scaled(leaf: Any) -> Any:
        if not eqx.is_inexact_array(leaf):
            return leaf
        return leaf * jnp.where(status == 0, 1, jnp.nan).astype(leaf.dtype)

    return jax.tree.map(scaled, tree)
