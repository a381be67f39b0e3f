"""Checking who plays, and settling a game's sizes before its first round."""

import dataclasses
from collections.abc import Callable
from typing import Any

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array

from jaxminimax.arena.protocol import Adversary, Stateless
from jaxminimax.games.arrays import check_count
from jaxminimax.games.contract import Learner, Strategy


@dataclasses.dataclass(frozen=True)
class Plan:
    """What is static about a simulation. `shape` and `dtype` are those of an encoded outcome."""

    rounds: int
    shape: tuple[int, ...]
    dtype: np.dtype
    keep: frozenset[str] = frozenset()
    every: int | None = None


def check_learner(learner: Any) -> Learner | None:
    """`learner`, or an error that says what it lacks."""
    if learner is not None and not _has(learner, "init", "predict", "update"):
        raise TypeError(
            "a learner has init, predict and update, like solve(game) or rivals.last_value(game); "
            f"got {_kind(learner)}"
        )
    return learner


def as_adversary(adversary: Any) -> Adversary:
    """An `Adversary`, given one or a function of a `Turn`."""
    if _has(adversary, "init", "respond"):
        return adversary
    module = getattr(adversary, "__module__", None)
    if not callable(adversary) or isinstance(adversary, type) or module == _FACTORIES:
        raise TypeError(
            "an adversary has init and respond, like maximin() or replay(y), or is a function of "
            f"a Turn; got {_kind(adversary)}"
        )
    return Stateless(adversary)


def check_chooser(strategy: Strategy, given: bool, *chosen: bool) -> None:
    """Raises unless `x` has one source at most: it is `given`, or `chosen` in one way."""
    if any(chosen) and strategy.game.horizon is not None:
        raise ValueError("this game fixes everything in advance, so nobody can choose its x")
    if given + sum(chosen) > 1:
        raise ValueError("the adversary chooses each round's x, so leave x out")


def plan_of(
    strategy: Strategy,
    key: Any,
    shape: Any,
    rounds: int | None,
    rows: Any,
    replayed: Array | None = None,
    keep: frozenset[str] = frozenset(),
    every: int | None = None,
) -> Plan:
    """Reconciles what the game and the caller say. Each array in `rows` has a row a round."""
    _check_key(key)
    game, dtype = strategy.game, strategy.value.dtype
    shapes = {"the game": game.outcome_shape}
    if shape is not None:
        sizes = shape if isinstance(shape, tuple | list) else (shape,)
        shapes["shape"] = tuple(check_count("a size in shape", size, 1) for size in sizes)
    if replayed is not None:
        sample = jax.eval_shape(lambda y: game.encode(y[0])[0], replayed)
        shapes["the replay"], dtype = sample.shape, sample.dtype

    lengths: dict[str, Any] = {"the game's horizon": game.horizon}
    if rounds is not None:
        lengths["rounds"] = check_count("rounds", rounds, 1)
    for name, arrays in zip(("x", "the adversary's data"), rows, strict=True):
        for array in jax.tree.leaves(arrays):
            if not jnp.ndim(array) or not len(array):
                raise ValueError(f"{name} must have a row for each round, got shape {array.shape}")
            lengths[name] = len(array)
    rounds = _agreed("the number of rounds", lengths)
    if rounds is None:
        raise ValueError("a game with no horizon needs rounds, the number to play")
    every = None if every is None else min(check_count("every", every, 1), rounds)
    return Plan(rounds, _agreed("an outcome's shape", shapes) or (), dtype, keep, every)


def compiled[Returned](function: Callable[..., Returned], *players: Any) -> Callable[..., Returned]:
    """`function` under `jit`, and cached only if all the players are pytrees.

    A plain object or function can change unseen between calls, so it is traced anew each time.
    """
    if not any(jax.tree_util.all_leaves([player]) for player in players):
        return eqx.filter_jit(function)

    def traced_anew(*arguments: Any) -> Returned:
        arrays, rest = eqx.partition(arguments, eqx.is_array)
        return jax.jit(lambda arrays: function(*eqx.combine(arrays, rest)))(arrays)

    return traced_anew


_FACTORIES = "jaxminimax.arena.adversaries"


def _has(player: Any, *methods: str) -> bool:
    return not isinstance(player, type) and all(hasattr(player, name) for name in methods)


def _kind(value: Any) -> str:
    name = getattr(value, "__name__", None)
    return f"{name} itself, not yet called" if name else type(value).__name__


def _agreed(subject: str, claims: dict[str, Any]) -> Any:
    claims = {source: claim for source, claim in claims.items() if claim is not None}
    if len(set(claims.values())) > 1:
        sources = ", but ".join(f"{claim} by {source}" for source, claim in claims.items())
        raise ValueError(f"{subject} is {sources}")
    return next(iter(claims.values()), None)


def _check_key(key: Any) -> None:
    if key is None:
        return
    typed = eqx.is_array(key) and jnp.issubdtype(key.dtype, jax.dtypes.prng_key)
    if not typed and not (eqx.is_array(key) and key.dtype == np.uint32 and key.ndim):
        raise TypeError(f"key must be a random key, such as jax.random.key(0); got {key!r}")
    if key.ndim != (0 if typed else 1):
        raise ValueError(f"key must be one key, got shape {key.shape}; use jax.vmap for a batch")
