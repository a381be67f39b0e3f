"""The trend members of one series: each model of the bank, playing on each view."""

import functools
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float
from numpy.typing import NDArray

import jaxminimax as jm
from jaxminimax.forecast import profiles, views
from jaxminimax.forecast.bank import (
    MODEL_NAMES,
    MODELS,
    NO_TREND,
    REBOUND,
    STEADY,
    Trend,
    solve_bank,
)
from jaxminimax.forecast.loops import RUNS_ONCE, scan_live
from jaxminimax.forecast.merit import Record
from jaxminimax.forecast.profiles import PROFILE_NAMES
from jaxminimax.forecast.views import Season, Viewed, Views
from jaxminimax.games.rollout import play_round

HEADROOM = 1.0  # The most that a logged member predicts above the peak.

SHAPE = (2, len(PROFILE_NAMES), len(MODEL_NAMES))
NAMES = tuple(
    f"{model}, {profile}, {scale}"
    for scale in ("raw", "logged")
    for profile in PROFILE_NAMES
    for model in MODEL_NAMES
)
_VIEWS = SHAPE[0] * SHAPE[1]

SPARSE = 1 / 3  # A series with a larger share of zeros.
# Among such values, a trend or a season must earn this much log weight before it counts.
_HANDICAPS = np.broadcast_to(
    5.0 * (np.arange(SHAPE[1]) > 0)[:, None] + [[5.0 * (trend != NO_TREND) for _, trend in MODELS]],
    SHAPE,
).ravel()


class Group(NamedTuple):
    """Members that run ahead together: some models, on the first so many profiles.

    Its prior weights are for ordinary series, and for those that are mostly zeros.
    """

    models: list[int]
    profiles: int
    priors: tuple[float, float]


def _models(*kinds: Trend, noise: float | None = None) -> list[int]:
    return [i for i, model in enumerate(MODELS) if model[1] in kinds and noise in (None, model[0])]


# What is best for one step need not be for many.
GROUPS = (
    Group(list(range(len(MODELS))), SHAPE[1], (2.0, 0.05)),
    Group(_models(STEADY), SHAPE[1], (2.0, 0.05)),
    Group(_models(NO_TREND, REBOUND), SHAPE[1], (1.0, 0.05)),
    Group(_models(NO_TREND, noise=0.03), SHAPE[1], (0.3, 0.1)),
    Group(_models(NO_TREND, noise=0.001), SHAPE[1], (0.2, 0.1)),
    Group(_models(NO_TREND, noise=0.03), 1, (0.02, 4.0)),
)


class Bank(NamedTuple):
    """What all series share: the models' strategies, stacked, and the season."""

    strategies: jm.Strategy
    season: Season


class Trends(NamedTuple):
    """What is remembered. The members' states are `(models, views)`."""

    views: Views
    members: jm.State
    record: Record


class Round(NamedTuple):
    """The members' predictions, NaN for those left out, and what `Record.step` took and gave."""

    members: Float[Array, " members"]
    weights: Float[Array, " members"]
    mean: Float[Array, ""]
    value: Float[Array, ""]
    kept: Float[Array, ""]
    sparse: Bool[Array, ""]


class Outlook(NamedTuple):
    """What forecasts from before a round need.

    Attributes:
        predictions: Each member's, on its own view.
        slopes: Theirs.
        merits: Their log weights.
        sums: The profiles'.
        weights: The profiles'.
        origin: The first value.
        peak: The highest logged value.
    """

    predictions: Any
    slopes: Any
    merits: Any
    sums: Any
    weights: Any
    origin: Any
    peak: Any


@functools.lru_cache(maxsize=16)
def bank(length: int, caution: float) -> Bank:
    """Call it under float64."""
    season = Season(np.int64(length), profiles.nearness(length, 1)[:, 0])  # pyright: ignore
    return Bank(solve_bank(caution), jax.device_put(season))


@jax.jit(compiler_options=RUNS_ONCE)
def start(bank: Bank) -> Trends:
    def model(strategy: jm.Strategy) -> jm.State:
        return _with_covariances(jax.vmap(strategy.init)(jnp.zeros(_VIEWS)), strategy.init(0.0))

    members = jax.vmap(model)(bank.strategies)
    return Trends(views.start(bank.season), members, Record.blank(len(NAMES)))


def play(bank: Bank, state: Trends, rows: tuple[Array, Array], live: Array) -> Any:
    """For `loops.run`. It gives each `Round` and each `Outlook`. The rows are for `views.step`."""
    season = bank.season
    viewed_state, viewed = scan_live(
        lambda s, row: views.step(season, s, *row), state.views, rows, live
    )
    each = jax.vmap(_play_model, (0, 0, None, None))
    members, lines = each(bank.strategies, state.members, viewed.views.reshape(-1, _VIEWS), live)
    lines = jax.tree.map(lambda a: a.transpose(1, 2, 0).reshape(-1, *SHAPE), lines)
    brief = viewed._replace(before=viewed.before._replace(profiles=None))
    record, (played, merits) = scan_live(
        lambda r, row: _weigh(season, r, *row), state.record, (brief, lines[0]), live
    )
    (predictions, slopes), before = lines, viewed.before
    *_, sums, weights = before.profiles
    outlook = Outlook(predictions, slopes, merits, sums, weights, before.origin, before.peak)
    return Trends(viewed_state, members, record), (played, outlook)


def paths(outlook: Outlook, length: int, steps: int) -> NDArray:
    """Each group's forecast, `(groups, series, origins, steps)`.

    A group's members share it by their weights for one step.
    """
    batch = outlook.origin.shape
    now, slopes, merits = (a.reshape(-1, *SHAPE) for a in outlook[:3])
    origin, peak = outlook.origin.reshape(-1, 1, 1), outlook.peak.reshape(-1, 1, 1)
    offsets = profiles.offsets_ahead(outlook.sums, outlook.weights, length, steps)
    offsets = offsets.reshape(len(now), 2, -1, steps)
    dampings = np.array([trend.damping for _, trend in MODELS])[:, None]
    reach = np.cumsum(dampings ** np.arange(steps)[None], axis=1) - 1
    found = np.empty((len(GROUPS), len(now), steps))
    for count in {group.profiles for group in GROUPS}:
        # Each model's views are summed up once, for all the groups that have it.
        chosen = [i for i, group in enumerate(GROUPS) if group.profiles == count]
        own = np.maximum(merits[:, :, :count], -1e300)
        best = own.reshape(len(own), -1, len(MODELS)).max(axis=1, keepdims=True)
        weights = np.exp(np.maximum(own - best[:, None], -200))
        outside = np.array([~np.isin(range(len(MODELS)), GROUPS[i].models) for i in chosen])
        models = best - 1e305 * outside[None]
        models = np.exp(np.maximum(models - models.max(axis=2, keepdims=True), -200))
        views_shares = np.einsum("ngm,nspm->nsgp", models, weights)
        shares = views_shares.sum(axis=3, keepdims=True)
        levels, rises = (
            np.einsum("nspm,nspm->nsm", weights, a[:, :, :count]) for a in (now, slopes)
        )
        level = np.einsum("ngm,nsm->nsg", models, levels)[..., None] / shares
        rises = models[:, None] * rises[:, :, None] / shares
        growth = (rises.reshape(-1, len(MODELS)) @ reach).reshape(*rises.shape[:3], steps)
        shape = level + (views_shares[..., 1:] / shares) @ offsets[:, :, : count - 1]
        # Logged growth goes on in a straight line, since compounding would explode.
        factor = (1 + np.maximum(growth[:, 1], 0)) / (1 - np.minimum(growth[:, 1], 0))
        logged = origin * np.exp(np.minimum(shape[:, 1], peak + HEADROOM)) * factor
        raw, share = origin + shape[:, 0] + growth[:, 0], shares[:, 1] / shares.sum(axis=1)
        found[chosen] = (raw + share * (logged - raw)).swapaxes(0, 1)
    return found.reshape(-1, *batch, steps)


def certificates(bank: Bank, state: Trends) -> tuple[Array, Array]:
    """Each member's regret and guarantee, on its own view."""

    def model(strategy: jm.Strategy, state: jm.State) -> jm.Result:
        return jax.vmap(lambda own: strategy.result(_with_covariances(own, state)))(_bare(state))

    results = jax.vmap(model)(bank.strategies, state.members)
    return results.regret.T.ravel(), results.certificate.guarantee.T.ravel()


def _play_model(strategy: jm.Strategy, state: jm.State, y: Array, live: Array) -> Any:
    """One model on all views, with its predictions and the slopes that follow them."""

    def step(state: jm.State, y: Array) -> tuple[jm.State, tuple[Array, Array]]:
        def on_view(own: jm.State, y: Array) -> tuple[jm.State, Array]:
            after, (prediction, _) = play_round(
                strategy.rules, _with_covariances(own, state), y, None
            )
            return after, prediction

        # Covariances depend only on the gaps, so they are worked out for one view alone.
        bare = _bare(state)
        after, predictions = jax.vmap(on_view)(bare, y)
        first = on_view(jax.tree.map(lambda leaf: leaf[0], bare), y[0])[0]
        anchor, offset = state.memory.estimate
        return _with_covariances(after, first), (predictions, (anchor + offset)[:, 1])

    return scan_live(step, state, y, live)


def _weigh(season: Season, record: Record, viewed: Viewed, own: Array) -> Any:
    before = viewed.before
    raw, logs = own + viewed.offsets[..., None]
    logged = before.origin * jnp.exp(jnp.minimum(logs, before.peak + HEADROOM))
    members = jnp.stack([before.origin + raw, logged]).ravel()
    on_logs, seasonal = (index.ravel() > 0 for index in np.indices(SHAPE)[:2])
    absent = (on_logs & ~before.positive) | (seasonal & (season.length == 1)) | (before.t == 0)
    members = jnp.where(absent, jnp.nan, members)
    given = viewed.value, season.kept, before.zeros > SPARSE * before.terms
    record, merits, weights, mean = record.step(members, *given, _HANDICAPS)
    return record, (Round(members, weights, mean, *given), merits)


def _bare(members: jm.State) -> jm.State:
    return members._replace(memory=members.memory._replace(covariances=None))


def _with_covariances(members: jm.State, source: jm.State) -> jm.State:
    """Each model's covariances are kept once, since all views have the same gaps."""
    return members._replace(memory=members.memory._replace(covariances=source.memory.covariances))
