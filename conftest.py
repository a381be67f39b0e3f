"""Settings for the tests and doctests: float64 on request, and no implicit promotion."""

import os
from collections.abc import Callable

import jax
import jaxtyping
import numpy as np
import pytest

jax.config.update("jax_enable_x64", True)
jax.config.update("jax_numpy_rank_promotion", "raise")
jax.config.update("jax_numpy_dtype_promotion", "strict")
# The suite's time is nearly all compilation of programs that run once.
if "JAX_DISABLE_MOST_OPTIMIZATIONS" not in os.environ:
    jax.config.update("jax_disable_most_optimizations", True)


def checked(function: Callable) -> Callable:
    """For `--jaxtyping-packages=jaxminimax.games,conftest.checked`, which checks annotations."""
    from beartype import beartype, roar

    try:
        return beartype(function)
    except roar.BeartypeDecorHintPep673Exception, roar.BeartypeDecorHintPep3119Exception:
        return function  # It cannot check `Self` or a protocol.


def pytest_configure(config: pytest.Config) -> None:
    if config.getoption("jaxtyping_packages"):  # A model's constants are NumPy's arrays.
        jaxtyping.Array = jax.Array | np.ndarray | np.generic


def pytest_collection_modifyitems(items: list[pytest.Item]) -> None:
    for item in items:
        if isinstance(item, pytest.DoctestItem):
            item.add_marker("manual")
