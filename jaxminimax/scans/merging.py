"""Running sums, maxima and conjunctions of a loop's outputs, over pytrees of terms."""

from collections.abc import Callable, Sequence
from typing import Any

import jax
import jax.numpy as jnp
from jaxtyping import Array

from jaxminimax.scans import kernel
from jaxminimax.scans.program import Merge
from jaxminimax.scans.total import Total

# Compensation triples the work of a wide batch's sums. So those take this many terms plainly.
_RUN = 128


def no_terms(merges: Sequence[Merge], zeros: Sequence[Any]) -> list[Any]:
    """Each merge before its first term."""
    starts: dict[Merge, Callable[[Array], Any]] = {
        "sum": Total.of,
        "max": lambda x: jnp.full_like(x, -jnp.inf),
        "all": jnp.ones_like,
    }
    return [jax.tree.map(starts[merge], x) for merge, x in zip(merges, zeros, strict=True)]


def add_terms(merges: Sequence[Merge], totals: Sequence[Any], terms: Sequence[Any]) -> list[Any]:
    """Each merge after one more term. A sum is compensated if it is held as a `Total`."""
    rules: dict[Merge, Callable[[Array, Any], Any]] = {
        "sum": lambda term, total: total.plus(term) if _is_total(total) else total + term,
        "max": jnp.maximum,
        "all": jnp.logical_and,
    }
    triples = zip(merges, terms, totals, strict=True)
    return [jax.tree.map(rules[merge], term, total) for merge, term, total in triples]


def values(totals: Any) -> Any:
    """The merges so far, as plain arrays."""
    return jax.tree.map(lambda x: x.value if _is_total(x) else x, totals, is_leaf=_is_total)


def repeat_in_runs(
    merges: Sequence[Merge],
    most: int,
    count: Any,
    one_round: Callable[[Array, Any], Any],
    state: Any,
) -> Any:
    """`kernel.repeat` on `(carry, no_terms, stacks)`, which compensates only between runs.

    `count` may be traced, and is at most `most`.
    """
    plain = values(state[1])

    def run(first: Any, rounds: Any, carry: Any, stacks: Any) -> Any:
        start = carry, plain, stacks
        return kernel.repeat(rounds, lambda i, s: one_round(first + i, s), start, innermost=True)

    def one_run(i: Array, state: Any) -> Any:
        carry, totals, stacks = state
        carry, terms, stacks = run(i * _RUN, jnp.minimum(count - i * _RUN, _RUN), carry, stacks)
        return carry, add_terms(merges, totals, terms), stacks

    if most <= _RUN:
        return run(0, count, state[0], state[2])
    return kernel.repeat((count + _RUN - 1) // _RUN, one_run, state)


def _is_total(node: Any) -> bool:
    return isinstance(node, Total)
