"""Walking and running jaxprs. Their classes differ between JAX releases, hence `Any`."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np
from jax.extend import core


def equations(jaxpr: Any) -> Iterator[Any]:
    """Every equation of a jaxpr, those in its calls, branches and loops included."""
    for equation in jaxpr.eqns:
        yield equation
        for inner in core.jaxprs_in_params(equation.params):
            yield from equations(inner)


def evaluate(
    jaxpr: Any, operands: Sequence[Any], apply: Callable[[Any, list[Any]], Sequence[Any]]
) -> list[Any]:
    """Runs a jaxpr on its constants and operands. `apply` gives each equation's results."""
    values = dict(zip([*jaxpr.constvars, *jaxpr.invars], operands, strict=True))

    def read(atoms: Any) -> list[Any]:
        return [
            values[atom] if isinstance(atom, core.Var) else np.asarray(atom.val, atom.aval.dtype)
            for atom in atoms
        ]

    for equation in jaxpr.eqns:
        values.update(zip(equation.outvars, apply(equation, read(equation.invars)), strict=True))
    return read(jaxpr.outvars)
