"""Who meets whom in `jaxminimax simulate`, and their games, played a batch at a time."""

import inspect
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, PRNGKeyArray
from numpy.typing import NDArray

import jaxminimax as jm
from jaxminimax.games.status import raise_if_known

STRATEGY, SEARCH = "strategy", "worst-case"
RIVALS = {name.replace("_", "-"): getattr(jm.rivals, name) for name in jm.rivals.__all__}
RANDOM = {
    "maximin": jm.maximin(),
    "random": jm.random_outcomes(),
    "random-edge": jm.random_outcomes(edge=True),
}
ADVERSARIES = [*RANDOM, "greedy", SEARCH]

_POINTS = 100
# A batch holds at most this many games, and plays about this many numbers between two reports.
_BATCH, _BATCH_WORK = 4096, 2**24


class Score(NamedTuple):
    """A learner's regret over some games.

    Attributes:
        curve: Its mean after each stage of the game.
        squares: The sum of its squared distances from that mean.
    """

    games: int
    curve: NDArray[np.float64]
    squares: NDArray[np.float64]
    largest: float

    @classmethod
    def of(cls, regrets: NDArray[np.float64]) -> "Score":
        games = len(regrets)
        return cls(games, regrets.mean(axis=0), games * regrets.var(axis=0), regrets[:, -1].max())

    @property
    def errors(self) -> NDArray[np.float64]:
        """The curve's standard errors."""
        return np.sqrt(self.squares / (self.games - 1 or np.nan) / self.games)

    @property
    def mean(self) -> float:
        return self.curve[-1]

    @property
    def error(self) -> float:
        return self.errors[-1]

    def merged(self, other: "Score") -> "Score":
        games, gap = self.games + other.games, other.curve - self.curve
        between = gap**2 * self.games * other.games / games
        curve, squares = self.curve + gap * other.games / games, self.squares + other.squares
        return Score(games, curve, squares + between, max(self.largest, other.largest))


class Contest(NamedTuple):
    """One horizon's results. `scores` go by adversary and learner. An exact game has no bracket."""

    rounds: int
    value: float
    bracket: jm.Bracket | None
    scores: dict[tuple[str, str], Score]


def listed(given: Sequence[str]) -> list[str]:
    """The distinct names in repeated or comma-separated options."""
    names = (name.strip().lower().replace("_", "-") for text in given for name in text.split(","))
    return list(dict.fromkeys(names))


def learner_named(text: str, game: jm.Game, rounds: int) -> jm.Learner | None:
    """The learner for NAME or NAME=NUMBER. None stands for the game's strategy."""
    name, equals, number = text.partition("=")
    if text in (STRATEGY, "minimax"):
        return None
    if name not in RIVALS:
        raise ValueError(f"no learner is called {text!r}; choose {', '.join([STRATEGY, *RIVALS])}")
    parameters = inspect.signature(RIVALS[name]).parameters
    options = {"rounds": rounds} if "rounds" in parameters else {}
    if equals and len(parameters) == 1:
        raise ValueError(f"--learner {text}: {name} takes no number")
    try:
        return RIVALS[name](game, *([float(number)] if equals else []), **options)
    except (TypeError, ValueError) as error:
        raise ValueError(f"--learner {text}: {error}") from None


def stage_ends(rounds: int) -> NDArray[np.int64]:
    """The rounds after which regret is noted: evenly spaced if possible, which compiles once."""
    shortest = -(-rounds // _POINTS)
    every = next((n for n in range(shortest, 4 * shortest) if rounds % n == 0), shortest)
    return np.append(np.arange(every, rounds, every), rounds)


def batch_size(games: int, numbers: int) -> int:
    """How many games to play at once, if each has this many numbers among its outcomes."""
    batches = -(-games // max(8, min(_BATCH, _BATCH_WORK // numbers)))
    return -(-games // batches)


def play_match(
    strategy: jm.Strategy | jm.Padded,
    learner: jm.Learner | None,
    adversary: str,
    key: PRNGKeyArray,
    games: int,
    size: int,
    advance: Callable[[int], None],
) -> Score:
    """Plays `games` games, `size` at a time, or one if the adversary has no luck in it."""
    if adversary in RANDOM:
        opponent = RANDOM[adversary]
    elif adversary == SEARCH:
        opponent = jm.replay(jm.worst_case(strategy, learner, key).outcomes)  # pyright: ignore
    else:
        opponent = jm.greedy()
    if adversary not in RANDOM:
        advance(games - 1)
        games = size = 1
    score = None
    for first in range(0, games, size):
        regrets, statuses = _batch(strategy, learner, opponent, key, np.uint32(first), size)
        count = min(size, games - first)
        raise_if_known(np.max(np.asarray(statuses)[:count]))
        latest = Score.of(np.asarray(regrets)[:count])
        score = latest if score is None else score.merged(latest)
        advance(count)
    assert score is not None
    return score


@eqx.filter_jit
def _batch(
    strategy: Any, learner: Any, adversary: Any, key: PRNGKeyArray, first: Any, size: int
) -> tuple[Any, Array]:
    # A game's key depends on its number alone, so every learner meets the same luck.
    def one_game(number: Array) -> tuple[Any, Array]:
        # A sweep draws only each game's final regret.
        sweeps = isinstance(strategy, jm.Padded)
        every = None if sweeps else int(stage_ends(strategy.game.horizon)[0])
        own_key = jax.random.fold_in(key, number)
        played = jm.simulate(strategy, learner, adversary, own_key, keep=(), every=every)
        return played.regret[None] if sweeps else played.regrets, played.status

    return jax.vmap(one_game)(first + jnp.arange(size, dtype=jnp.uint32))
