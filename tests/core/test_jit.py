import os
import pty
import signal
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import colorseg
from colorseg.core.jit.kernel import Kernel

LEAF = Path(__file__).parents[2] / "sample_images/diseased_leaf.png"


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


def test_an_error_in_a_kernel_is_raised():
    @Kernel
    def checked(values) -> int:
        if len(values) > 2:
            raise ValueError("too many")
        return len(values)

    assert checked(np.zeros(2)) == 2
    with pytest.raises(RuntimeError, match="checked"):
        checked(np.zeros(3))


def test_a_kernel_that_allocates_is_left_to_numba():
    @Kernel
    def total(count) -> int:
        return np.arange(count).sum()

    with pytest.warns(RuntimeWarning, match="total cannot be cached"):
        assert total(5) == 10


HELPER = "def step(n): return n + {}\n"


def run(folder, before_the_call="", **environment):
    """What a kernel that calls `helper.step` twice makes of 1, and whether it was compiled."""
    (folder / "main.py").write_text(
        "import sys\nfrom colorseg.core.jit.kernel import Kernel\nfrom helper import step\n"
        "from colorseg.core.jit import compiler, machine_code, rehearsal\nrehearsal.steps = list\n"
        "@Kernel\ndef twice(n) -> int: return step(step(n))\n"
        f"{before_the_call}print(twice(1), bool(compiler._processes.started))\n"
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
        "from amount import AMOUNT\ndef step(n): return n + AMOUNT\n"
    )
    upgrade = "open('amount.py', 'w').write('AMOUNT = 100')\n"
    assert [run(tmp_path, upgrade), run(tmp_path)] == ["3 True", "201 True"]


def test_code_for_a_generic_processor_is_cached_apart(tmp_path):
    (tmp_path / "helper.py").write_text(HELPER.format(1))
    said = [run(tmp_path, NUMBA_CPU_NAME=name) for name in ("generic", "generic")]
    assert [*said, run(tmp_path)] == ["3 True", "3 False", "3 True"]


def test_another_numba_does_not_use_the_cached_code(tmp_path):
    (tmp_path / "helper.py").write_text(HELPER.format(1))
    assert [run(tmp_path), run(tmp_path)] == ["3 True", "3 False"]
    other = tmp_path / "other/numba"
    other.mkdir(parents=True)
    (other / "__init__.py").touch()
    (other / "_version.py").write_text("version = '0.1'")
    pretend = "sys.path.insert(0, 'other'); machine_code.settings(); del sys.path[0]\n"
    assert run(tmp_path, pretend) == "3 True"


def test_avx_can_be_turned_off():
    script = """
from colorseg.core.jit import machine_code as m
ir = "define <8 x float> @f(<8 x float> %a) { %b = fadd <8 x float> %a, %a  ret <8 x float> %b }"
print(m._target().emit_assembly(m._llvm().parse_assembly(ir)))
"""
    environment = os.environ | {"NUMBA_ENABLE_AVX": "0"}
    assembly = subprocess.check_output([sys.executable, "-c", script], env=environment, text=True)
    assert "add" in assembly and "vaddps" not in assembly


@pytest.mark.parametrize(
    "fault",
    ["machine_code.link = lambda code: 0", "sys.executable = 'none'", "sys.executable = 'false'"],
    ids=["no linking", "no helper process", "a helper process that dies"],
)
def test_numba_takes_over_where_there_is_no_machine_code(tmp_path, fault):
    (tmp_path / "helper.py").write_text(HELPER.format(1))
    assert run(tmp_path, fault + "\n").startswith("3 ")


def test_code_that_calls_the_c_library_is_cached(tmp_path):
    (tmp_path / "helper.py").write_text("from math import tan\ndef step(n): return int(9 * tan(n))")
    assert [run(tmp_path), run(tmp_path)] == ["65 True", "65 False"]


def test_a_process_that_forks_while_a_thread_compiles_has_a_working_child(tmp_path):
    (tmp_path / "helper.py").write_text(HELPER.format(1))
    fork = """
import os, signal, threading, time
threading.Thread(target=twice, args=[1]).start()
while not compiler._processes.started:
    time.sleep(0.001)
if not (child := os.fork()):
    signal.alarm(60)
    os._exit(twice(5))
print(os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]))
"""
    assert run(tmp_path, fork).split() == ["7", "3", "True"]


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_ends_a_run_that_says_it_is_compiling(lab, number):
    """The helper processes never answer here, so only the signal can end the wait for them."""
    Path("stuck/numba").mkdir(parents=True)
    Path("stuck/numba/_version.py").touch()
    Path("stuck/numba/__init__.py").write_text("import time; open('began', 'w'); time.sleep(600)")
    path = os.pathsep.join([str(lab / "stuck"), str(Path(colorseg.__file__).parents[1])])
    screen, terminal = pty.openpty()
    process = subprocess.Popen(
        [sys.executable, "-m", "colorseg", "detect", "-m", "model.json", "in", "-o", "out"],
        stderr=terminal,
        env=os.environ | {"NUMBA_CACHE_DIR": "cache", "PYTHONPATH": path},
    )
    while not Path("began").exists():
        assert process.poll() is None
        time.sleep(0.01)
    process.send_signal(number)
    assert process.wait(60) == 128 + number
    assert os.read(screen, 10_000).count(b"compiling") == 1
    assert not list(Path("out").iterdir())


def test_the_rehearsal_compiles_all_that_fit_and_detect_need(tmp_path):
    script = f"""
import os, colorseg
from colorseg.core.jit import rehearsal
for step in rehearsal.steps():
    step()
rehearsed = set(os.listdir("colorseg"))
colorseg.save_model(colorseg.fit("{LEAF}", object="195,145,10,10"), "m.json")
colorseg.run_batch("detect", "m.json", "{LEAF}", "out")
print(*set(os.listdir("colorseg")) - rehearsed)
"""
    environment = os.environ | {"NUMBA_CACHE_DIR": str(tmp_path)}
    said = subprocess.check_output(
        [sys.executable, "-P", "-c", script], cwd=tmp_path, env=environment
    )
    assert said.split() == []


def test_every_kernel_has_the_same_key_in_every_process():
    package = Path(colorseg.__file__).parent
    files = [path for path in sorted(package.rglob("*.py")) if "\n@Kernel" in path.read_text()]
    modules = [".".join(path.relative_to(package.parent).with_suffix("").parts) for path in files]
    script = f"""
import importlib
from colorseg.core.jit import kernel as jit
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
