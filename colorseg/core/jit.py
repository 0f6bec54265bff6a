"""Numba kernels: compiled on first use, and from then on run without importing numba.

Importing numba would be half the time of a short run. So each kernel is wrapped in a `cfunc`,
whose machine code is cached and called through ctypes. That needs a kernel that allocates nothing
and raises nothing: its caller passes it scratch arrays. Any other kernel is right too, but is
compiled anew in every process.

Kernels are serial and release the GIL: the threads come from `workers.py`.
"""

import ctypes
import functools
import hashlib
import threading
import warnings
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from itertools import count
from pathlib import Path
from types import FunctionType, ModuleType
from typing import Any, Generic, ParamSpec, TypeVar

import numpy as np

from colorseg.core import machine_code
from colorseg.errors import ColorsegError

P = ParamSpec("P")
R = TypeVar("R", bound=int | None)
T = TypeVar("T")

# Fused multiply-add only. Reordered sums would make a pixel depend on its place in the block.
_OPTIONS: dict[str, Any] = {"error_model": "numpy", "fastmath": {"contract"}}
_COMPILER = Path(__file__).read_bytes(), Path(machine_code.__file__).read_bytes()
_inlined: dict[Any, dict[str, Any]] = {}  # with their options
_loading = threading.Lock()


def inline(function: Callable[P, T]) -> Callable[P, T]:
    """Let kernels call `function`."""
    _inlined[function] = _OPTIONS
    return function


def unordered(function: Callable[P, T]) -> Callable[P, T]:
    """`inline` for a sum that may be added up in any order, so that it vectorises."""
    _inlined[function] = _OPTIONS | {"fastmath": {"contract", "reassoc"}}
    return function


class Kernel(Generic[P, R]):
    """A decorator that compiles a function for each set of argument types that it meets.

    The arguments, all positional, are arrays, numbers and tuples of them. Call helpers and read
    constants by their bare names: the cache does not notice a change in `module.name`.
    """

    def __init__(self, function: Callable[P, R]) -> None:
        self.interpreted = function
        self._variants: dict[Any, Callable[[Any, list[Any]], Any]] = {}

    def __call__(self, *args: P.args, **kwargs: P.kwargs) -> R:
        assert not kwargs
        numbers: list[Any] = []
        types = _flatten(args, numbers)
        if types not in self._variants:
            with _loading:
                if types not in self._variants:
                    self._variants[types] = _load(self.interpreted, types, numbers)
        result: R = self._variants[types](args, numbers)
        return result


def _flatten(values: tuple[Any, ...], numbers: list[Any]) -> tuple[Any, ...]:
    """Append `values` to `numbers` as C takes them, and return their types.

    An array is its address and its shape, and its strides unless it is contiguous.
    """
    types: list[Any] = []
    for value in values:
        if isinstance(value, np.ndarray):
            is_contiguous = value.flags.c_contiguous
            numbers += value.ctypes.data, *value.shape, *(() if is_contiguous else value.strides)
            types.append((value.dtype, value.ndim, is_contiguous))
        elif isinstance(value, tuple):
            types.append(_flatten(value, numbers))
        else:
            numbers.append(value)
            types.append(type(value))
    return tuple(types)


def _load(function: Any, types: Any, numbers: list[Any]) -> Callable[[Any, list[Any]], Any]:
    dtypes = [np.dtype(type(number)) for number in numbers]
    identity = repr((_COMPILER, machine_code.settings(), types, _definition(function)))
    name = f"{function.__name__}-{hashlib.sha256(identity.encode()).hexdigest()[:24]}"
    code = machine_code.read(name)
    if code is None:
        # In the main thread, LLVM's calls back into Python would swallow a Ctrl-C.
        with ThreadPoolExecutor(1) as thread:
            code = thread.submit(_compile, function, types, dtypes).result()
        if code is None:
            import numba

            warnings.warn(f"{function.__name__} cannot be cached", RuntimeWarning, stacklevel=1)
            dispatcher = numba.njit(nogil=True, **_OPTIONS)(function)
            return lambda args, numbers: dispatcher(*args)
        machine_code.write(name, code)
    returns = None if function.__annotations__["return"] is None else ctypes.c_int64
    prototype = ctypes.CFUNCTYPE(returns, *map(np.ctypeslib.as_ctypes_type, dtypes))
    entry = prototype(machine_code.link(code))
    return lambda args, numbers: entry(*numbers)


def _definition(value: Any) -> Any:
    """A function's bytecode, with the helpers and constants that are compiled into it.

    Source files would not do: an upgrade replaces them under a process that is still running.
    """
    match value:
        case FunctionType(__code__=code, __globals__=scope):
            used = [_definition(scope[name]) for name in code.co_names if name in scope]
            fastmath = sorted(_inlined.get(value, _OPTIONS)["fastmath"])
            return code.co_code, code.co_consts, code.co_names, fastmath, used
        case np.ndarray():
            return value.dtype, value.tolist()
        case ModuleType():
            return value.__name__
    return value


def _compile(function: Any, types: Any, dtypes: list[np.dtype[Any]]) -> bytes | None:
    """A C function of the numbers of `_flatten`, which puts them together and calls `function`."""
    import numba

    if numba.config.DISABLE_JIT:  # type: ignore[attr-defined]
        raise ColorsegError("colorseg must compile its inner loops; unset NUMBA_DISABLE_JIT")
    for helper in list(_inlined):
        _register(helper)
    kernel = numba.njit(inline="always", **_OPTIONS)(function)  # so that it is not compiled twice
    scope = {"kernel": kernel, "numba": numba, "as_strided": np.lib.stride_tricks.as_strided}
    parameters: list[Any] = list(map(numba.from_dtype, dtypes))
    places = count()

    def take(many: int) -> str:
        return "(" + "".join(f"a{next(places)}, " for _ in range(many)) + ")"

    def expressions(types: Any) -> Iterator[str]:
        for kind in types:
            match kind:
                case np.dtype() as dtype, ndim, is_contiguous:
                    address, shape = next(places), take(ndim)
                    parameters[address] = numba.types.CPointer(numba.from_dtype(dtype))
                    array = f"numba.carray(a{address}, {shape})"
                    yield array if is_contiguous else f"as_strided({array}, {shape}, {take(ndim)})"
                case tuple():
                    yield f"({', '.join(expressions(kind))},)"
                case _:
                    yield f"a{next(places)}"

    names = ", ".join(f"a{place}" for place in range(len(parameters)))
    entry = eval(f"lambda {names}: kernel({', '.join(expressions(types))})", scope)
    returns = numba.void if function.__annotations__["return"] is None else numba.int64
    callback = numba.cfunc(returns(*parameters), **_OPTIONS)(entry)
    return machine_code.assemble(callback.inspect_llvm(), callback.native_name)


@functools.cache
def _register(function: Any) -> None:
    from numba.extending import register_jitable

    register_jitable(forceinline=True, **_inlined[function])(function)
