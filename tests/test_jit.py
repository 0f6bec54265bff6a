import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import colorseg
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


HELPER = "from colorseg.core.jit import inline\n@inline\ndef step(n): return n + {}\n"


def run(folder, before_the_call="", **environment):
    """What a kernel that calls `helper.step` twice makes of 1, and whether it took numba."""
    (folder / "main.py").write_text(
        "import sys\nfrom colorseg.core.jit import Kernel\nfrom helper import step\n"
        "@Kernel\ndef twice(n) -> int: return step(step(n))\n"
        f"{before_the_call}print(twice(1), 'numba' in sys.modules)\n"
    )
    environment = os.environ | {"NUMBA_CACHE_DIR": str(folder)} | environment
    command = [sys.executable, "main.py"]
    return subprocess.check_output(command, cwd=folder, env=environment, text=True).strip()


def test_a_cached_kernel_needs_no_numba_until_a_helper_of_it_changes(tmp_path):
    said = []
    for amount in (1, 1, 20):
        (tmp_path / "helper.py").write_text(HELPER.format(amount))
        said.append(run(tmp_path))
    assert said == ["3 True", "3 False", "41 True"]


def test_an_upgrade_under_a_running_process_leaves_no_old_code_in_the_cache(tmp_path):
    (tmp_path / "amount.py").write_text("AMOUNT = 1\n")
    (tmp_path / "helper.py").write_text(
        "from colorseg.core.jit import inline\nfrom amount import AMOUNT\n"
        "@inline\ndef step(n): return n + AMOUNT\n"
    )
    upgrade = "open('amount.py', 'w').write('AMOUNT = 100')\n"
    assert [run(tmp_path, upgrade), run(tmp_path)] == ["3 True", "201 True"]


def test_code_for_a_generic_processor_is_cached_apart(tmp_path):
    (tmp_path / "helper.py").write_text(HELPER.format(1))
    said = [run(tmp_path, NUMBA_CPU_NAME=name) for name in ("generic", "generic")]
    assert [*said, run(tmp_path)] == ["3 True", "3 False", "3 True"]


def test_a_ctrl_c_that_arrives_while_llvm_writes_code_is_not_lost(tmp_path):
    (tmp_path / "helper.py").write_text(HELPER.format(1))
    interrupt = """
import os, signal, threading
def interrupt(frame, event, argument):
    if frame.f_code.co_name == "_raw_object_cache_notify":  # LLVM calls it through ctypes
        sys.setprofile(None)
        os.kill(os.getpid(), signal.SIGINT)
threading.setprofile(interrupt), sys.setprofile(interrupt)
signal.signal(signal.SIGINT, lambda *_: sys.exit(130))
"""
    with pytest.raises(subprocess.CalledProcessError, match="status 130"):
        run(tmp_path, interrupt)


def test_numba_that_is_switched_off_is_named_as_the_cause(tmp_path, capfd):
    (tmp_path / "helper.py").write_text(HELPER.format(1))
    with pytest.raises(subprocess.CalledProcessError):
        run(tmp_path, NUMBA_DISABLE_JIT="1")
    assert "unset NUMBA_DISABLE_JIT" in capfd.readouterr().err


def test_every_kernel_has_the_same_key_in_every_process():
    package = Path(colorseg.__file__).parent
    files = [path for path in sorted(package.rglob("*.py")) if "\n@Kernel" in path.read_text()]
    modules = [".".join(path.relative_to(package.parent).with_suffix("").parts) for path in files]
    script = f"""
import importlib
from colorseg.core import jit
for name in {modules}:
    for value in vars(importlib.import_module(name)).values():
        if isinstance(value, jit.Kernel):
            print(jit._definition(value.interpreted))
"""
    said = {
        subprocess.check_output(
            [sys.executable, "-c", script], env=os.environ | {"PYTHONHASHSEED": seed}
        )
        for seed in "1234"
    }
    assert len(said) == 1 and said.pop().count(b"\n") >= len(modules) > 10
