"""Orders a round's results so that XLA can write each over the state that it replaces.

XLA computes each result in a pass of its own, and keeps a copy of any state that another pass
might still read. On a wide batch those copies take as long as the arithmetic.
"""

from collections.abc import Sequence
from typing import Any

import jax.numpy as jnp
import numpy as np
from jax import lax
from jax.extend import core
from jaxtyping import Array

WIDE = 32  # An array of fewer entries stays in registers.


def in_turn(
    jaxpr: Any, slots: Sequence[int | None], operands: Sequence[Array], results: list[Array]
) -> list[Array]:
    """The results, each made to wait for the others that read the operand which it replaces.

    Args:
        jaxpr: What gave the results from the operands.
        slots: For each result, the index of the operand that it replaces, if it has one.
        operands: The jaxpr's constants and operands.
        results: Its results.
    """
    sources, results = _sources(jaxpr), list(results)
    replaced = {i: operands[slot] for i, slot in enumerate(slots) if slot is not None}
    wide = [
        i for i in range(len(slots)) if _is_wide(results[i]) and results[i] is not replaced.get(i)
    ]
    readers = {i: {j for j in wide if j != i and slots[i] in sources[j]} for i in wide}
    waiting = {i for i in wide if readers[i]}
    done, ready = [i for i in wide if i not in waiting], np.True_
    while waiting:
        ready, held = lax.optimization_barrier((ready, [results[i] for i in done]))
        for i, result in zip(done, held, strict=True):
            results[i] = result
        # Where results read each other's state, one goes first, and XLA copies that one.
        blocked = {i: len(readers[i] & waiting) for i in sorted(waiting)}
        done = [i for i in blocked if not blocked[i]] or [min(blocked, key=blocked.__getitem__)]
        for i in done:
            results[i] = lax.select(ready, results[i], replaced[i])
        waiting -= set(done)
    return results


def _is_wide(x: Array) -> bool:
    return x.size >= WIDE and jnp.issubdtype(x.dtype, np.generic)


def _sources(jaxpr: Any) -> list[set[int]]:
    """For each result, the indices of the operands that it depends on."""
    found = {var: {i} for i, var in enumerate([*jaxpr.constvars, *jaxpr.invars])}

    def of(atoms: Sequence[Any]) -> set[int]:
        return set().union(*(found[atom] for atom in atoms if isinstance(atom, core.Var)))

    for equation in jaxpr.eqns:
        found.update(dict.fromkeys(equation.outvars, of(equation.invars)))
    return [of([atom]) for atom in jaxpr.outvars]
