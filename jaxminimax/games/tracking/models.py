"""State-space models of the comparator, and how each pins down a start that is left free.

The domain is a second filter on the same model, the anchor. For `Bounded(p)` its gain is a
polynomial, which `lift` places in the model's state.
"""

import abc
from collections.abc import Callable
from typing import Any, NamedTuple, Self

import equinox as eqx
import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Array, Bool, Float

from jaxminimax.games.algebra import dot, outer, squared_norm
from jaxminimax.games.tracking import polynomials
from jaxminimax.games.tracking.covariances import Covariance, Factors, factorised
from jaxminimax.games.tracking.forms import Bounded, Innovations, Smooth, StateSpace
from jaxminimax.games.tracking.starts import Start, polynomial_chain, start_of


class Dynamics(NamedTuple):
    """The model in one round: the step that leads into it, and how its state is observed."""

    transition: Float[Array, "n n"]
    observation: Float[Array, " n"]
    noise: Covariance
    elapsed: Any


class DiffuseUpdate(NamedTuple):
    """What an observation does for a state that is still partly free.

    Attributes:
        is_diffuse: Whether it pins down one more direction, which the comparator fits for free.
        gain: The Kalman gain if so.
        if_observed: What remains free after it.
        if_missing: What remains free without it.
    """

    is_diffuse: Bool[Array, ""]
    gain: Float[Array, " n"]
    if_observed: Any
    if_missing: Any


class Model(eqx.Module):
    """A penalty and a domain in state-space form.

    Attributes:
        lam: The penalty's weight.
        scale: The noise multiplier of an `Innovations` domain, or None.
        order: The order of a `Bounded` domain, or 0.
        warmup: How many observed rounds go unscored, or None for those that locate the series.
    """

    lam: Float[Array, ""]
    scale: Float[Array, "*n"] | None
    order: int = eqx.field(static=True)
    warmup: int | None = eqx.field(static=True)

    @property
    def observation_noise(self) -> Array:
        """Both noises are divided by `1 + lam`, so that `lam` may be 0 or huge."""
        return self.lam / (1 + self.lam)

    @property
    def waits(self) -> bool:
        """Whether the model starts at the first observed round, rather than the first round."""
        return True

    @property
    @abc.abstractmethod
    def depth(self) -> int:
        """How many of the last observed times its polynomials go through."""

    @property
    @abc.abstractmethod
    def lift(self) -> Float[Array, "n order"]:
        """The state of each of the anchor's basic polynomials."""

    @property
    def level(self) -> Any:
        """The anchor's state on a series that is always 1, if the model's level is free."""
        return np.eye(len(self.lift), dtype=self.lam.dtype)[0]

    def is_fragile(self, uneven: bool) -> bool:
        """Whether rounding could break the covariance, so that each round must check it."""
        return True

    def round_inputs(self, elapsed: Array | None) -> Array | None:
        """What varies from round to round, if anything does."""
        return elapsed

    @abc.abstractmethod
    def dynamics(self, round_input: Array | None) -> Dynamics:
        """A round's matrices, given its round_input."""

    @abc.abstractmethod
    def start(self) -> tuple[Covariance, Any]:
        """The first covariance, before dividing by `1 + lam`, and what is left free."""

    @abc.abstractmethod
    def diffuse_update(
        self, free: Any, dynamics: Dynamics, ages: Array, seen: Array
    ) -> DiffuseUpdate:
        """Looks for a free direction that this round's observation would pin down."""

    @abc.abstractmethod
    def rewinder(self) -> Callable[[Array | None, Array], Float[Array, "n n"]]:
        """From a round's input and whether play has started, to what takes a direction back."""


class SmoothModel(Model):
    """`Smooth`: a polynomial whose highest difference takes the noise."""

    penalty: Smooth = eqx.field(static=True)

    @property
    def waits(self) -> bool:
        return self.penalty.ends == "free"

    @property
    def depth(self) -> int:
        return max(self.penalty.order, self.order)

    @property
    def copies(self) -> int:
        """Ending at zero is a cost on the Kalman state, but the sweep sees only its offset from the
        anchor's. So the state ends in a copy of the entries where the two differ."""
        return 0 if self.waits else min(self.penalty.order, self.order)

    @property
    def size(self) -> int:
        return self.depth + self.copies

    @property
    def own_entries(self) -> np.ndarray:
        """Where the offset holds the Kalman state itself, if the ends are zero."""
        return np.r_[self.depth : self.size, self.copies : self.penalty.order]

    @property
    def lift(self) -> Any:
        return np.eye(self.size, self.order, dtype=self.lam.dtype)

    @property
    def shift(self) -> np.ndarray:
        """The transition less the identity."""
        shift = np.pad(np.eye(self.depth, k=1, dtype=self.lam.dtype), (0, self.copies))
        shift[self.own_entries[:-1], self.own_entries[1:]] = 1
        return shift

    def is_fragile(self, uneven: bool) -> bool:
        return self.penalty.order > (1 if uneven else 2)

    def noise(self, steps: Any) -> Any:
        """The covariance that builds up in `steps`."""
        source = np.zeros(self.size, self.lam.dtype)
        source[[self.penalty.order - 1, self.own_entries[-1]]] = 1
        return polynomials.gathered_noise(self.shift, source, steps)

    def dynamics(self, round_input: Array | None) -> Dynamics:
        steps = 1.0 if round_input is None else round_input
        first: Any = np.eye(self.size, dtype=self.lam.dtype)[0]
        return Dynamics(polynomials.transition(self.shift, steps), first, self.noise(steps), steps)

    def start(self) -> tuple[Any, None]:
        return self.noise(0.0 if self.waits else self.penalty.order - 1.0), None

    def diffuse_update(
        self, free: None, dynamics: Dynamics, ages: Array, seen: Array
    ) -> DiffuseUpdate:
        k = self.penalty.order if self.waits else 0
        basis = np.eye(self.size, k, dtype=self.lam.dtype)
        return DiffuseUpdate(seen < k, polynomials.extrapolation_gain(ages, basis), None, None)

    def rewinder(self) -> Callable[[Array | None, Array], Any]:
        return lambda steps, _: polynomials.transition(
            self.shift, -1.0 if steps is None else -steps
        )


class DiffuseState(NamedTuple):
    """The directions of a state that no observation has pinned down.

    Attributes:
        basis: Its columns span them. The first ones are the anchor's polynomials.
        remaining: How many there are.
        size: The largest squared size that the basis has had, which scales its rounding errors.
    """

    basis: Float[Array, "n columns"]
    remaining: Array
    size: Float[Array, ""]


class GeneralModel(Model):
    """`StateSpace`. With `Bounded(p)`, the anchor's polynomial takes `p` more states.

    The comparator never uses those. They reach the others only by the amount that the model fails
    to hold polynomials itself, which is exactly zero for one with a level or a trend.

    Attributes:
        chain: The model's nearest states to each of the anchor's polynomials.
        held: Which of those polynomials the model holds exactly.
    """

    transition: Float[Array, "n n"]
    observation: Float[Array, "*T n"]
    noise: Factors
    first: Start
    chain: Float[Array, "own order"]
    held: Bool[Array, " order"]

    @classmethod
    def of(cls, penalty: StateSpace, lam: Array, scale: Any, p: int, warmup: int | None) -> Self:
        own, dtype = len(penalty.transition), lam.dtype
        chain, misfit, held = polynomial_chain(penalty, max(p, 2))
        first, misfit = start_of(penalty, lam, chain, held), misfit[:, :p]
        anchor = polynomials.transition(np.eye(p, k=1, dtype=dtype), 1.0) if p else np.eye(0)
        transition = jnp.pad(jnp.hstack([penalty.transition, misfit[:own]]), ((0, p), (0, 0)))
        seen_misfit = misfit[own:].reshape(*penalty.observation.shape[:-1], p)
        columns, weights = factorised(penalty.noise)
        return cls(
            lam,
            scale,
            p,
            warmup,
            transition=transition + np.pad(anchor, (own, 0)).astype(dtype),
            observation=jnp.concatenate([penalty.observation, seen_misfit], -1),
            noise=Factors(jnp.pad(columns, ((0, p), (0, 0))), weights),
            first=first,
            chain=chain[:, :p],
            held=held[:p],
        )

    @property
    def depth(self) -> int:
        return self.order

    @property
    def lift(self) -> Array:
        return jnp.vstack([self.chain, jnp.eye(self.order, dtype=self.chain.dtype)])

    @property
    def level(self) -> Array:
        return self.lift[:, 0] if self.order else self.first.polynomials[:, 0]

    def round_inputs(self, elapsed: Array | None) -> Array | None:
        return self.observation if self.observation.ndim == 2 else None

    def dynamics(self, round_input: Array | None) -> Dynamics:
        return Dynamics(
            self.transition,
            self.observation if round_input is None else round_input,
            self.noise,
            1.0,
        )

    def start(self) -> tuple[Factors, DiffuseState]:
        first, p = self.first, self.order
        basis = jnp.pad(jnp.hstack([first.polynomials[:, :p], first.basis]), ((0, p), (0, p)))
        free = DiffuseState(basis, first.rank, self._size(basis))
        return factorised(jnp.pad(first.variances, (0, p))), free

    def diffuse_update(
        self, free: DiffuseState, dynamics: Dynamics, ages: Array, seen: Array
    ) -> DiffuseUpdate:
        basis = jnp.where(seen > 0, dot(dynamics.transition, free.basis), free.basis)
        size = jnp.maximum(free.size, self._size(basis))
        visible = dot(dynamics.observation, basis)
        sight = squared_norm(self._units * dynamics.observation)
        floor = jnp.finfo(basis.dtype).eps * size * sight
        # Any visible direction will do. The anchor's own makes the two filters agree at first.
        guide = jnp.where((jnp.arange(len(visible), dtype=seen.dtype) == seen), visible, 0)
        mix = jnp.where((seen < self.order) & (squared_norm(guide) > floor), guide, visible)
        is_diffuse = (free.remaining > 0) & (squared_norm(mix) > floor)
        gain = dot(basis, jnp.where(is_diffuse, mix, 0)) / jnp.where(
            is_diffuse, squared_norm(mix), 1
        )
        count = free.remaining - is_diffuse.astype(free.remaining.dtype)
        rest = jnp.where(count > 0, basis - outer(gain, visible), 0)
        return DiffuseUpdate(
            is_diffuse,
            gain,
            DiffuseState(rest, count, size),
            DiffuseState(basis, free.remaining, size),
        )

    def rewinder(self) -> Callable[[Array | None, Array], Array]:
        identity = jnp.eye(len(self.transition), dtype=self.transition.dtype)
        inverse = jnp.linalg.pinv(self.transition)  # Outside the loop, which is then a kernel.
        return lambda _, started: jnp.where(started, inverse, identity)

    @property
    def _units(self) -> Array:
        return jnp.pad(self.first.units, (0, self.order), constant_values=1)

    def _size(self, basis: Array) -> Array:
        return lax.stop_gradient(squared_norm(basis / self._units[:, None]))


def model_of(
    penalty: Smooth | StateSpace, domain: Bounded | Innovations, lam: Array, warmup: int | None
) -> Model:
    """The state-space form of a penalty and a domain."""
    scale, p = (None, domain.order) if isinstance(domain, Bounded) else (domain.scale, 0)
    if isinstance(penalty, Smooth):
        if penalty.order:
            return SmoothModel(lam, scale, p, warmup, penalty)
        one = jnp.ones_like(lam, shape=1)
        penalty = StateSpace(0 * one[None], one, noise=one, start=one)
    return GeneralModel.of(penalty, lam, scale, p, warmup)
