"""Numba kernels that load on first use, from a cache that is safe to share.

Kernels are serial and release the GIL: the threads come from `workers.py`.
"""

import functools
import hashlib
import sys
import threading
import types
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, Generic, ParamSpec, TypeVar

import numpy as np

P = ParamSpec("P")
R = TypeVar("R")

# Fused multiply-add only. Reordered sums would make a pixel depend on its place in the block.
_OPTIONS: dict[str, Any] = {"nogil": True, "error_model": "numpy", "fastmath": {"contract"}}
_LAYOUT = 0x401  # of an array's flags: C-contiguous, and writeable
_unregistered: list[Callable[..., Any]] = []
_compiling = threading.Lock()


def inline(function: Callable[P, R]) -> Callable[P, R]:
    """Let the kernels of the same file call `function`."""
    _unregistered.append(function)
    return function


class Kernel(Generic[P, R]):
    """A decorator that compiles a function for each set of argument types that it meets."""

    def __init__(self, function: Callable[P, R]) -> None:
        self.interpreted = function
        self._compiled: dict[object, Callable[P, R]] = {}

    def __call__(self, *args: P.args, **kwargs: P.kwargs) -> R:
        key = tuple(  # a list is built faster than a generator runs
            [
                (a.dtype, a.flags.num & _LAYOUT) if isinstance(a, np.ndarray) else type(a)
                for a in args
            ]
        )
        if key not in self._compiled:
            with _compiling:
                if key not in self._compiled:
                    with _without_linalg():
                        self._compiled[key] = _compile(self.interpreted, args)
        return self._compiled[key](*args, **kwargs)


class _NoLinalg:
    """An import hook that refuses `scipy.linalg`, to the one thread that loads a kernel.

    SciPy is optional for numba, which would spend a fifth of its start-up on importing it. No
    kernel needs it, and everyone else can import it at any time.
    """

    thread: int | None = None

    def find_spec(self, name: str, path: object, target: object = None) -> None:
        if name == "scipy.linalg" and threading.get_ident() == self.thread:
            raise ModuleNotFoundError(name)


@functools.cache
def _hook() -> _NoLinalg:
    sys.meta_path = [hook := _NoLinalg(), *sys.meta_path]
    return hook


@contextmanager
def _without_linalg() -> Iterator[None]:
    _hook().thread = threading.get_ident()
    try:
        yield
    finally:
        _hook().thread = None


def _compile(function: Any, args: tuple[object, ...]) -> Any:
    import numba.extending

    while _unregistered:
        numba.extending.register_jitable(forceinline=True, **_OPTIONS)(_unregistered.pop())
    signature = tuple(map(numba.typeof, args))

    # Numba numbers the cache files of a function as it writes them, and processes that race can
    # swap the numbers. Under a name of its own, each variant has one file, whoever writes it.
    variant = types.FunctionType(function.__code__, function.__globals__)
    identity = repr(
        (signature, _platform(), _OPTIONS, Path(function.__code__.co_filename).read_bytes())
    )
    variant.__qualname__ += hashlib.sha256(identity.encode()).hexdigest()[:16]
    try:
        cached: Any = numba.njit(cache=True, **_OPTIONS)(variant)
        try:
            cached.compile(signature)
        except Exception:  # a cache file that a power cut left empty or cut short
            cached.recompile()
            cached.compile(signature)
    except (RuntimeError, OSError):  # no folder is writable, or the disk is full
        return numba.njit(signature, **_OPTIONS)(variant)
    return cached


@functools.cache
def _platform() -> tuple[str, ...]:
    import llvmlite.binding as llvm
    import numba

    return numba.__version__, llvm.get_host_cpu_name(), llvm.get_host_cpu_features().flatten()
