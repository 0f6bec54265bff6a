import os
import subprocess
import sys

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from colorseg.core.jit import Kernel


@Kernel
def weigh(values, weights, negate, out) -> int:
    (across, down), offset = weights
    for y in range(values.shape[0]):
        for x in range(values.shape[1]):
            total = values[y, x] + across * x + down * y + offset
            out[y, x] = -total if negate else total
    return values.size


@given(st.sampled_from([1, -1, 2]), st.sampled_from([1, -3]), st.booleans(), st.booleans())
def test_a_kernel_gets_any_view_and_nested_numbers(row_step, column_step, turned, negate):
    values = np.arange(42, dtype=np.uint16).reshape(6, 7)[::row_step, ::column_step]
    values = values.T if turned else values
    out = np.empty(values.shape)
    assert weigh(values, ((np.float32(0.5), 2**40), 0.25), negate, out) == values.size
    y, x = np.indices(values.shape)
    assert np.array_equal(out, (values + 0.5 * x + 2**40 * y + 0.25) * (-1 if negate else 1))


def test_a_kernel_that_may_raise_is_not_cached_and_does_raise():
    @Kernel
    def checked(values) -> int:
        if len(values) > 2:
            raise ValueError("too many")
        return len(values)

    with pytest.warns(RuntimeWarning, match="checked cannot be cached"):
        assert checked(np.zeros(2)) == 2
    with pytest.raises(ValueError, match="too many"):
        checked(np.zeros(3))


def test_a_cached_kernel_needs_no_numba_until_a_helper_of_it_changes(tmp_path):
    helper = "from colorseg.core.jit import inline\n@inline\ndef step(n): return n + {}\n"
    (tmp_path / "main.py").write_text(
        "import sys\nfrom colorseg.core.jit import Kernel\nfrom helper import step\n"
        "@Kernel\ndef twice(n) -> int: return step(step(n))\n"
        "print(twice(1), 'numba' in sys.modules)\n"
    )
    said = []
    for amount in (1, 1, 20):
        (tmp_path / "helper.py").write_text(helper.format(amount))
        environment = os.environ | {"NUMBA_CACHE_DIR": str(tmp_path)}
        said += subprocess.check_output(
            [sys.executable, tmp_path / "main.py"], env=environment
        ).split()
    assert said == b"3 True 3 False 41 True".split()
