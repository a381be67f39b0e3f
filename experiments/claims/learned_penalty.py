"""Gradient descent learns a banded K that leaves a series' cycle unpenalised."""

import jax
import numpy as np
import optax

import jaxminimax as jm
from experiments.claims.reference import HORIZON
from experiments.claims.report import BLUE, GREEN, GREY, ORANGE, THEORY, Report, label

PERIOD, NOISE = 8, 0.5


def cycles(rng: np.random.Generator, count: int) -> np.ndarray:
    """Waves whose size and phase wander, seen through noise."""
    steps = rng.normal(size=(count, HORIZON, 2)) @ [1, 1j]
    amplitude = steps[:, :1] + 0.1 * np.cumsum(steps, axis=1)
    wave = np.real(amplitude * np.exp(2j * np.pi * np.arange(HORIZON) / PERIOD))
    return wave + NOISE * rng.normal(size=wave.shape)


def cost(game: jm.Tracking, frequency: np.ndarray) -> np.ndarray:
    """What lam K charges for a wave of each frequency, per unit of the wave's energy."""
    assert isinstance(game.penalty, jm.Banded)
    far, near, diagonal = float(game.lam) * np.asarray(game.penalty.rows)
    angle = 2 * np.pi * frequency
    return diagonal + 2 * near * np.cos(angle) + 2 * far * np.cos(2 * angle)


def autoregression(train: np.ndarray, test: np.ndarray, lags: int) -> np.ndarray:
    """Predictions on `test` from the least-squares fit to `train`, with zeros before round 1."""

    def pasts(y: np.ndarray) -> np.ndarray:
        padded = np.pad(y, ((0, 0), (lags, 0)))[:, :-1]
        return np.lib.stride_tricks.sliding_window_view(padded, lags, axis=1)

    return pasts(test) @ np.linalg.lstsq(pasts(train).reshape(-1, lags), train.ravel())[0]


def run(report: Report) -> None:
    rng = np.random.default_rng(0)
    train, test = cycles(rng, 16), cycles(rng, 64)
    start = jm.Tracking(HORIZON, 1.0, jm.Banded([1.0, -4.0, 6.0]), jm.Bounded(0))
    free, optimizer = ("lam", "penalty.rows"), optax.adam(0.05)
    learned = jm.tune(start, train, free=free, optimizer=optimizer, steps=200, batched=True).game

    # The rival keeps second differences, and may choose its λ on the test series themselves.
    play = jax.jit(lambda game: jax.vmap(jm.play, (None, 0))(jm.solve(game), test))
    rivals = [jm.Tracking(HORIZON, lam, start.penalty, start.domain) for lam in np.logspace(-2, 3)]
    smooth = min(rivals, key=lambda game: float(np.sum(play(game).loss)))
    before, after = (np.mean(play(game).loss) / HORIZON for game in (smooth, learned))
    report.check(
        after < 0.7 * before,
        f"on new series the loss a round falls from {before:.3f} to {after:.3f}; "
        f"the noise alone costs {NOISE**2}",
    )
    fitted = autoregression(train, test, 2 * PERIOD)
    plain = np.mean((fitted - test) ** 2)
    report.check(plain < after, f"an autoregression on {2 * PERIOD} lags does better: {plain:.3f}")
    frequency = np.linspace(0, 0.5, 1001)
    period = 1 / frequency[cost(learned, frequency).argmin()]
    report.check_equal(period, PERIOD, f"K is cheapest at a period of {period:.2f}", within=0.05)

    left, right = report.panels(2, "A learned penalty K finds the cycle in the data")
    right.plot(np.arange(61, 101), test[0, 60:], ".", color=GREY, label="data")
    for game, loss, name, colour in (
        (smooth, before, "second differences, best λ", ORANGE),
        (learned, after, "learned K", BLUE),
    ):
        left.semilogy(frequency[5:], cost(game, frequency[5:]), color=colour, label=name)
        moves = np.asarray(play(game).predictions)[0, 60:]
        right.plot(np.arange(61, 101), moves, color=colour, label=f"{name}: loss {loss:.2f}")
    right.plot(
        np.arange(61, 101), fitted[0, 60:], color=GREEN, label=f"autoregression: loss {plain:.2f}"
    )
    left.axvline(1 / PERIOD, **THEORY, label="the data's cycle")
    label(left, "What the penalty charges for a wave", "cycles per round", "penalty", "lower right")
    right.set_ylim(-2.5, 5)
    label(right, "Predictions on a new series", "round", "outcome", "upper left")
