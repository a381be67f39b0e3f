"""What users pass in."""

import jax
import numpy as np
import pytest

import jaxminimax as jm
from jaxminimax.games.arrays import as_argument, as_array, as_float
from jaxminimax.games.levels import as_outcomes


@pytest.mark.parametrize("convert", [as_argument, as_array, as_float])
def test_a_reused_buffer_does_not_change_what_was_passed(convert):
    # JAX shares only memory that is aligned.
    memory = np.zeros(1024, "float32")
    buffer = memory[-memory.ctypes.data % 64 // 4 :][:512]
    passed = convert(buffer)
    buffer[:] = 1
    assert not passed.any()


@pytest.mark.parametrize("value", ["10", None, [1.0, None]])
def test_only_numbers_are_taken(value):
    with pytest.raises(TypeError, match="expected numbers"):
        as_float(value)


def test_a_series_that_float32_would_flatten_is_refused():
    y = np.array([np.nan, 1e9, 1e9 + 3])
    assert as_outcomes(y)[2] == 1e9 + 3
    with jax.enable_x64(False):
        with pytest.raises(ValueError, match="float32 cannot hold"):
            as_outcomes(y)
        for fine in (y - 1e9, [1e9, 1e9], [0.3, 0.1 + 0.2], [np.nan, np.inf]):
            np.testing.assert_array_equal(as_outcomes(fine), np.float32(fine))


def test_a_flat_stretch_is_refused_only_if_the_series_never_varied():
    start, flat = np.array([990.0, 1010.0, 1000.0]), np.array([1000.0, 1000.0001])
    with jax.enable_x64(False):
        strategy = jm.solve(jm.Tracking(None, 3.0, domain=jm.Bounded(0)))
        rest = jm.play(strategy, flat, state=jm.play(strategy, start).state)
        assert rest.loss == jm.play(strategy, np.r_[start, flat]).loss
        with pytest.raises(ValueError, match="float32 cannot hold"):
            jm.play(strategy, flat, state=strategy.init(0.0))
