"""What users pass is theirs to change afterwards."""

import numpy as np
import pytest

from jaxminimax.games.arrays import as_argument, as_array, as_float


@pytest.mark.parametrize("convert", [as_argument, as_array, as_float])
def test_a_reused_buffer_does_not_change_what_was_passed(convert):
    # JAX shares only memory that is aligned.
    memory = np.zeros(1024, "float32")
    buffer = memory[-memory.ctypes.data % 64 // 4 :][:512]
    passed = convert(buffer)
    buffer[:] = 1
    assert not passed.any()
