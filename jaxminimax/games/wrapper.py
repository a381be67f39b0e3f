"""A game that is played on another's outcomes, and so takes its word on them."""

import abc
from typing import Any

from jaxtyping import Array, Int

from jaxminimax.games.comparators import Comparators
from jaxminimax.games.contract import Game, Learner
from jaxminimax.games.parametrisations import Parametrisation


class Wrapper(Game):
    @abc.abstractmethod
    def inner(self) -> Game:
        """The game whose outcomes these are."""

    def check_hindsight(self, x: Array | None) -> Int[Array, ""]:
        return self.inner().check_hindsight(x)

    def check_given(self, x: Any) -> None:
        self.inner().check_given(x)

    def check_path(self, path: Array, y: Array) -> Int[Array, ""]:
        return self.inner().check_path(path, y)

    def encode(self, y: Array) -> tuple[Array, Int[Array, ""]]:
        return self.inner().encode(y)

    def comparators(self) -> Comparators:
        return self.inner().comparators()

    def leader(self) -> Learner | None:
        return self.inner().leader()

    def admit(self, t: Array, y: Array, chosen: bool) -> tuple[Array, Int[Array, ""]]:
        return self.inner().admit(t, y, chosen)

    def parametrisation(self, name: str, start: Array) -> Parametrisation:
        return self.inner().parametrisation(name.partition(".")[2], start)
