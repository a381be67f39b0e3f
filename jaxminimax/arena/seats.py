"""A learner's seat in a game, which hands a random key to each of its methods that takes one."""

import inspect
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
from jaxtyping import Array, PRNGKeyArray

from jaxminimax.arena.protocol import required
from jaxminimax.games.contract import Learner

_INIT, _PREDICT, _UPDATE, _PROBE = range(4)


class Seat(NamedTuple):
    """Every call gets a key of its own, from the seat's `key`, the method and the round `t`."""

    learner: Learner
    key: PRNGKeyArray | None

    def init(self, y: Array) -> Any:
        return self._call(self.learner.init, _INIT, 0, y)

    def predict(self, t: Array, state: Any, x: Any) -> Any:
        return self._call(self.learner.predict, _PREDICT, t, state, x)

    def probe(self, t: Array, state: Any, x: Any) -> Any:
        """`predict` with other luck, for an adversary that has yet to choose `x`."""
        return self._call(self.learner.predict, _PROBE, t, state, x)

    def update(self, t: Array, state: Any, y: Array, x: Any) -> Any:
        return self._call(self.learner.update, _UPDATE, t, state, y, x)

    def _call(self, method: Callable[..., Any], purpose: int, t: Any, *arguments: Any) -> Any:
        wanted = inspect.signature(method).parameters.get("key")
        if wanted is None or (self.key is None and wanted.default is not wanted.empty):
            return method(*arguments)
        key = jax.random.fold_in(required(self.key, "learner"), purpose)
        return method(*arguments, key=jax.random.fold_in(key, t))
