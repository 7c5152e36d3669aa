"""Links an export against libmuntin-runtime alone, and calls the typed function in its header."""

import ctypes
import os
import shutil
import subprocess
from ctypes import POINTER, c_char, c_int, c_int64, c_uint32, c_uint64, c_void_p
from pathlib import Path

import muntin as mt
import numpy as np
from gpu.arrays import DLTensor, code_of

ROOT = Path(__file__).resolve().parents[2]
FROZEN = ROOT / "tests/exports/1"
BUILD = Path(shutil.which("muntin")).parent
ERRORS = {
    1: mt.CompileError,
    2: mt.LayoutError,
    3: mt.LaunchError,
    4: mt.KernelFault,
    5: MemoryError,
}
TENSOR, INTEGER, UNSIGNED, FLOAT, BOOLEAN, TUPLE, RECORD = 1, 2, 3, 4, 5, 8, 11
STRICT = ("-Wall", "-Wextra", "-Wshadow", "-Werror")


def run(*command, **options):
    """Gives what it printed. The sanitizers' library is for Muntin's own programs."""
    environment = {name: value for name, value in os.environ.items() if name != "LD_PRELOAD"}
    environment |= options.pop("env", {})
    done = subprocess.run(
        command, capture_output=True, text=True, env=environment, check=False, **options
    )
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


class Error(ctypes.Structure):
    _fields_ = (
        ("status", c_int),
        ("place", c_uint32 * 2),
        ("parts", c_char * (512 + 1024 + 1024 + 512)),
        ("text", c_char * 6144),
    )


class Value(ctypes.Structure):
    _fields_ = (("kind", c_int), ("name", ctypes.c_char_p), ("words", c_uint64 * 3))


def view_of(array):
    if isinstance(array, DLTensor):
        return array
    numbers = c_int64 * array.ndim
    shape, strides = numbers(*array.shape), numbers(*(s // array.itemsize for s in array.strides))
    form = array.ndim, code_of(array.dtype), 8 * array.itemsize, 1
    return DLTensor(array.ctypes.data, (1, 0), *form, shape, strides)


def copy_of(view):
    shape, strides = view.shape[: view.rank], view.strides[: view.rank]
    first = np.frombuffer((c_char * 8).from_address(view.data), view.dtype, 1)
    steps = [each * view.dtype.itemsize for each in strides]
    return np.lib.stride_tricks.as_strided(first, shape, steps).copy()


def to_python(value):
    word = value.words[0]
    if value.kind == TENSOR:
        return copy_of(DLTensor.from_address(word))
    if value.kind in (TUPLE, RECORD):
        return tuple(map(to_python, (Value * value.words[1]).from_address(word)))
    forms = {INTEGER: np.int64, UNSIGNED: np.uint64, FLOAT: np.float64, BOOLEAN: np.bool_}
    return np.array([word], np.uint64).view(forms[value.kind])[0].item() if value.kind else None


def to_c(argument):
    if isinstance(argument, np.ndarray | DLTensor):
        return ctypes.byref(view_of(argument))
    forms = {bool: ctypes.c_bool, int: c_int64, float: ctypes.c_double, type(None): c_void_p}
    return forms[type(argument)](argument)


class Linked:
    """The export NAME in a folder. The library is made in `scratch`, or else there, and the linker
    gets `extras` ahead of the runtime."""

    def __init__(self, folder, name, scratch=None, extras=()):
        scratch = Path(scratch or folder)
        source, library = scratch / f"{name}_entry.c", scratch / f"{name}.so"
        source.write_text(f'#include "{name}.h"\nvoid *entry = (void *){name};\n')
        runtime = BUILD / "libmuntin-runtime.so"
        inputs = source, Path(folder, f"{name}.o"), *extras, runtime, f"-Wl,-rpath,{BUILD}"
        includes = f"-I{ROOT}/include", f"-I{folder}"
        run(
            "cc",
            "-shared",
            "-fPIC",
            "-Wl,--fatal-warnings",
            *STRICT,
            *includes,
            *inputs,
            "-o",
            library,
        )
        self.library = ctypes.CDLL(str(library))
        self.library.muntin_result_value.restype = POINTER(Value)
        self.function = ctypes.CFUNCTYPE(c_int)(c_void_p.in_dll(self.library, "entry").value)
        self.function.argtypes = None

    def __call__(self, *arguments):
        result, error = c_void_p(), Error()
        if status := self.function(
            *map(to_c, arguments), None, ctypes.byref(result), ctypes.byref(error)
        ):
            raise ERRORS[status](error.text.decode())
        try:
            return to_python(self.library.muntin_result_value(result)[0])
        finally:
            self.library.muntin_result_release(result)


def exported(folder, function, *arguments, targets=None, name="f", **keywords):
    """By default for one set of features, the best that this machine has."""
    compiled = function.compile(*arguments, **keywords)
    compiled.export(folder, name=name, targets=targets or best_cpu())
    return Linked(folder, name)


def best_cpu():
    flags = Path("/proc/cpuinfo").read_text().split()
    return "cpu:avx512" if "avx512vl" in flags else "cpu:avx2" if "avx2" in flags else "cpu:neon"
