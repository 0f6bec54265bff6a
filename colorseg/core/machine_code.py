"""The machine code of kernels: made from LLVM IR, cached on disk, and linked by llvmlite."""

import functools
import hashlib
import os
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

_ENTRY = "colorseg_kernel"
_C_LIBRARY = ("sqrt", "sqrtf")
_NUMBA_OPTIONS = (
    "BOUNDSCHECK", "DEBUGINFO", "ENABLE_AVX", "LOOP_VECTORIZE", "OPT", "SLP_VECTORIZE",
)  # fmt: skip
_engines: list[Any] = []  # each owns the memory of one kernel


def settings() -> tuple[Any, ...]:
    """All that shapes a kernel's code, besides its definition.

    Each release series of numba has its own of llvmlite, whose version is quicker to ask for.
    """
    import llvmlite

    options = [(name, os.environ.get(f"NUMBA_{name}")) for name in _NUMBA_OPTIONS]
    return llvmlite.__version__, _platform(), options


def assemble(ir: str, entry: str) -> bytes | None:
    """An object file of the function `entry`, or None if it calls into numba or Python."""
    llvm, target = _llvm(), _target()
    module = llvm.parse_assembly(ir)
    for function in module.functions:
        if function.name == entry:
            function.name = _ENTRY
        elif not function.is_declaration:  # LLVM can then drop the handling of impossible errors
            function.linkage = "internal"
    passes = llvm.create_pass_builder(target, llvm.create_pipeline_tuning_options(speed_level=2))
    passes.getModulePassManager().run(module, passes)
    needed = [function.name for function in module.functions if function.is_declaration]
    if not all(name.startswith("llvm.") or name in _C_LIBRARY for name in needed):
        return None
    return bytes(target.emit_object(module))


def link(code: bytes) -> int:
    """Load an object file of `assemble`, and return the address of its function."""
    llvm = _llvm()
    engine = llvm.create_mcjit_compiler(llvm.parse_assembly(""), _target())
    engine.add_object_file(llvm.ObjectFileRef.from_data(code))
    engine.finalize_object()
    _engines.append(engine)
    return int(engine.get_function_address(_ENTRY))


def read(name: str) -> bytes | None:
    """Cached code. Its checksum rejects a file that is damaged, or still being written."""
    for path in _paths(name):
        with suppress(OSError):
            data = path.read_bytes()
            if hashlib.sha256(data[32:]).digest() == data[:32]:
                return data[32:]
    return None


def write(name: str, code: bytes) -> None:
    """Cache code in the first folder that is writable, if any is."""
    for path in _paths(name):
        with suppress(OSError):
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(hashlib.sha256(code).digest() + code)
            return


def _paths(name: str) -> Iterator[Path]:
    if chosen := os.environ.get("NUMBA_CACHE_DIR"):
        yield Path(chosen, "colorseg", f"{name}.o")
        return
    yield Path(__file__).with_name("__pycache__") / f"{name}.o"
    home = os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")
    if os.path.isabs(home):
        yield Path(home, "colorseg", f"{name}.o")


@functools.cache
def _platform() -> tuple[str, str, str]:
    """The system, processor and instruction sets to compile for, chosen as numba does."""
    llvm, chosen = _llvm(), os.environ.get("NUMBA_CPU_NAME")
    processor = chosen or llvm.get_host_cpu_name()  # "generic" too, if it is newer than LLVM
    features = "" if chosen == "generic" else llvm.get_host_cpu_features().flatten()
    return llvm.get_process_triple(), processor, os.environ.get("NUMBA_CPU_FEATURES", features)


def _target() -> Any:
    triple, processor, features = _platform()
    target = _llvm().Target.from_triple(triple)
    return target.create_target_machine(processor, features, opt=3, jit=True)


@functools.cache
def _llvm() -> Any:
    import llvmlite.binding as llvm

    llvm.initialize_native_target()
    llvm.initialize_native_asmprinter()
    return llvm
