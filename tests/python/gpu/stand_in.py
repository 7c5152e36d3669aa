"""Stand-ins for the CUDA and HIP drivers, which hold each call to the vendor's documented rules.

A device's memory is the host's. Work is queued, and done when someone waits for it. The stand-in
for CUDA then interprets the PTX; the one for HIP reads a code object's metadata, and runs nothing.
A process can have one of each, for good.
"""

import ctypes
import dataclasses
import importlib.util
import itertools
import re
import struct
import subprocess
import threading
import traceback
from ctypes import c_int, c_size_t, c_uint
from ctypes import c_uint64 as Address
from pathlib import Path
from types import MappingProxyType

import numpy as np

from . import ptx

HERE = Path(__file__).resolve().parent
ROOT = HERE.parents[2]
INVALID_VALUE, OUT_OF_MEMORY, LAUNCH_FAILED = 1, 2, 719
RELAXED = 2
PER_THREAD = 2  # the handle of whichever thread's own stream
# The stand-in's own: address, rank, swizzle; then five each of extents, strides in bytes, and box.
TENSOR_MAP = struct.Struct("Q2I5Q5Q5I12x")
# Of a block, from the CUDA programming guide and the CDNA instruction set manuals.
SHARED_KILOBYTES = {
    "sm_75": 64,
    "sm_80": 163,
    "sm_86": 99,
    "sm_89": 99,
    "sm_90": 227,
    "sm_100": 227,
    "sm_103": 227,
    "sm_120": 99,
    "gfx90a": 64,
    "gfx942": 64,
    "gfx950": 160,
}


def build(folder):
    """Builds the libraries, against the vendors' headers that come with Triton. False without."""
    triton = importlib.util.find_spec("triton")
    if not triton:
        return False
    backends = Path(triton.origin).parent / "backends"
    for soname, vendor, *options in (
        ("libcuda.so.1", "nvidia"),
        ("libamdhip64.so.7", "amd", "-D__HIP_PLATFORM_AMD__"),
    ):
        includes = ["-I", ROOT / "src", "-isystem", backends / vendor / "include"]
        compile_library(
            folder / soname, *includes, *options, "-Wno-enum-int-mismatch", "-xc", HERE / "shim.h"
        )
    compile_library(folder / "ptx.so", "-O2", *HERE.glob("ptx_*.c"), "-lm")
    return True


def compile_library(library, *arguments):
    subprocess.run(["cc", "-shared", "-fPIC", "-o", library, *arguments], check=True)


def peek(kind, address, index=0):
    return (kind * (index + 1)).from_address(address)[index]


def poke(kind, address, value):
    kind.from_address(address).value = value


class Refusal(Exception):
    """What a real driver would answer to a call that breaks no rule."""


@dataclasses.dataclass
class Function:
    device: int
    parameter_bytes: int
    most_threads: int
    shared_limit: int
    code: object = None


@dataclasses.dataclass
class Launch:
    function: Function
    blocks: tuple
    threads: int
    shared_bytes: int
    stream: int
    parameters: bytes

    @property
    def words(self):
        return struct.unpack(f"{len(self.parameters) // 8}q", self.parameters)


class Driver:
    """The rules that the two drivers share. A method in camel case is one of the driver's own."""

    def __init__(self, folder, *architectures):
        self.architectures = architectures
        self.violations = []  # the rules that were broken
        self.launches = []
        self.streams = {}  # each one's device
        self.spans = {}  # the memory that a kernel may touch: its first address, to its end
        self.pool = {}  # what was allocated in a stream's order
        self.logs = {}
        self.queue, self.graph, self.capturing = [], [], None
        self.broken = set()  # the devices on which a kernel trapped
        self.free_bytes = 2**34
        self.lacks_memory_for = lambda function_name: False
        self.runs_kernels, self.is_out_of_fuel = True, False
        self.objects, self.handles = {}, itertools.count(0x1000, 16)
        self.thread = threading.local()
        self.folder = Path(folder)
        self.library = ctypes.CDLL(str(self.folder / self.SONAME))
        self.callbacks = [
            self._forward(name) for name in dir(self) if re.match("(cu|hip)[A-Z]", name)
        ]

    def _forward(self, name):
        method = getattr(self, name)

        def call(*arguments):
            try:
                if self.lacks_memory_for(name):
                    raise Refusal(OUT_OF_MEMORY)
                return method(*arguments) or 0
            except Refusal as refusal:
                self.thread.last_error = refusal.args[0]
                return refusal.args[0]
            except Exception:
                self.violations.append(f"{name}: {traceback.format_exc()}")
                return INVALID_VALUE

        callback = ctypes.CFUNCTYPE(Address, *method.__annotations__.values())(call)
        target = ctypes.c_void_p.in_dll(self.library, f"{name}_target")
        target.value = ctypes.cast(callback, ctypes.c_void_p).value
        return callback

    # ---- What a framework would do ----

    def upload(self, device, host, size):
        self.spans[host] = max(host + size, self.spans.get(host, 0))
        return host

    def download(self, host, address, size):
        self.finish()

    def new_stream(self, device=0):
        stream = next(self.handles)
        self.streams[stream] = device
        return stream

    def capture(self, stream, work):
        """Gives a function that replays what `work` sends to the stream."""
        graph = self.graph = []
        self.capturing = stream
        try:
            work()
        finally:
            self.capturing = None
        return lambda: self.queue.extend(graph)

    def finish(self):
        while self.queue:
            device, work = self.queue.pop(0)
            if device not in self.broken:
                work()

    def reset(self):
        """Leaves the devices as a new process would find them, but with their code loaded."""
        self.spans = {log.ctypes.data: log.ctypes.data + log.size for log in self.logs.values()}
        self.launches.clear()
        for device in self.broken:
            self.logs[device].fill(0)
        self.broken.clear()
        self.is_out_of_fuel = False

    # ---- The rules ----

    @property
    def current(self):
        return getattr(self.thread, "current", self.FIRST_CURRENT)

    def _device(self):
        assert self.current is not None, "there is no current context"
        if self.current in self.broken:
            raise Refusal(LAUNCH_FAILED)
        return self.current

    def _architecture(self, ordinal):
        if not 0 <= ordinal < len(self.architectures):
            raise Refusal(101)
        return self.architectures[ordinal]

    def _keep(self, address, thing):
        handle = next(self.handles)
        self.objects[handle] = thing
        poke(Address, address, handle)

    def _forbid_in_capture(self):
        is_relaxed = getattr(self.thread, "mode", 0) == RELAXED
        assert is_relaxed or self.capturing is None, "this would end the capture with an error"

    def _exchange_mode(self, address):
        old, self.thread.mode = getattr(self.thread, "mode", 0), peek(c_uint, address)
        poke(c_uint, address, old)

    def _enqueue(self, stream, work):
        device = self._device()
        is_implicit = stream in (0, PER_THREAD)
        assert is_implicit or self.streams[stream] == device, "the stream is another device's"
        assert stream or self.capturing is None, "the default stream would end the capture"
        (self.graph if stream and stream == self.capturing else self.queue).append((device, work))

    def _synchronize(self):
        assert self.capturing is None, "waiting would end the capture with an error"
        self._device()
        self.finish()
        self._device()

    def _new_memory(self, address, size):
        room = np.full(size + 256, 0xCD, np.uint8)
        memory = room[-room.ctypes.data % 256 :][:size]
        poke(Address, address, memory.ctypes.data)
        self.spans[memory.ctypes.data] = memory.ctypes.data + size
        return memory

    def _map_host(self, address, size):
        self._forbid_in_capture()
        self.logs[self._device()] = self._new_memory(address, size)

    def _use_pool(self, stream):
        """Gives which stream that is, and whether it is being captured."""
        if stream == self.capturing:
            return stream, True
        self._forbid_in_capture()
        return threading.current_thread() if stream == PER_THREAD else stream, False

    def _allocate(self, address, size, stream):
        assert size, "it allocates no bytes"
        owner = self._use_pool(stream)
        self._enqueue(stream, lambda: None)
        if size > self.free_bytes:
            raise Refusal(OUT_OF_MEMORY)
        memory = self._new_memory(address, size)
        self.pool[memory.ctypes.data] = memory, *owner

    def _release(self, data, stream):
        memory, owner, is_of_graph = self.pool.pop(data)
        user, is_captured = self._use_pool(stream)
        waits_for_owner = user == owner or (not user and isinstance(owner, threading.Thread))
        assert waits_for_owner, "it frees memory that another stream may still use"
        assert is_of_graph or not is_captured, "a graph may free only what a graph allocated"
        self._enqueue(stream, lambda: (self.spans.pop(data), memory.fill(0xCD)))

    def _set_memory(self, data, value, size, stream):
        assert any(first <= data <= end - size for first, end in self.spans.items()), "not ours"
        self._enqueue(stream, lambda: ctypes.memset(data, value, size))

    def _unpack(self, function, extra):
        pointer, buffer, size_key, size, end = (peek(Address, extra, i) for i in range(5))
        assert (pointer, size_key, end) == (1, 2, self.END_OF_EXTRA)
        assert peek(c_size_t, size) == function.parameter_bytes, "not as the code declares"
        return ctypes.string_at(buffer, function.parameter_bytes)

    def _gather(self, function, parameters):
        packed = bytearray(function.parameter_bytes)
        for i, (place, size) in enumerate(function.code.parameters):
            packed[place : place + size] = ctypes.string_at(peek(Address, parameters, i), size)
        return bytes(packed)

    def _launch(self, handle, blocks, threads, shared_bytes, stream, parameters, extra):
        function = self.objects[handle]
        assert function.device == self._device(), "the function was loaded on another device"
        assert not (parameters and extra), "it gives parameters in both ways"
        assert function.parameter_bytes <= 4096, "too many parameters"
        assert threads == (function.most_threads, 1, 1), "not the block that the code declares"
        assert min(blocks) > 0 and blocks[0] < 2**31 and max(blocks[1:]) < 2**16, "too many blocks"
        assert shared_bytes <= function.shared_limit, "too much shared memory"
        packed = self._unpack(function, extra) if extra else self._gather(function, parameters)
        launch = Launch(function, blocks, threads[0], shared_bytes, stream, packed)
        assert launch.words[0] == self.logs[function.device].ctypes.data, "another device's log"
        self.launches.append(launch)
        self._enqueue(stream, lambda: self.runs_kernels and self._run(launch))


class Cuda(Driver):
    SONAME, DLPACK_TYPE, NAME, FIRST_CURRENT, END_OF_EXTRA = "libcuda.so.1", 2, "cuda", None, 0
    FIRST_CONTEXT = 0x100
    ERROR_NAMES = MappingProxyType(
        {
            2: b"CUDA_ERROR_OUT_OF_MEMORY",
            101: b"CUDA_ERROR_INVALID_DEVICE",
            218: b"CUDA_ERROR_INVALID_PTX",
            719: b"CUDA_ERROR_LAUNCH_FAILED",
        }
    )
    is_initialised = False
    fuel = 5 * 10**7  # how many instructions a launch may take
    compiler_error = None
    multiprocessors = 4

    def _run(self, launch):
        machine = ctypes.CDLL(str(self.folder / "ptx.so"))
        failure = launch.function.code.run(
            machine,
            launch.blocks,
            launch.threads,
            launch.shared_bytes,
            launch.parameters,
            list(self.spans.items()),
            self.fuel,
        )
        if not failure:
            return
        self.broken.add(launch.function.device)
        self.is_out_of_fuel = failure[0] == "out of fuel"
        if failure[0] not in ("trap", "out of fuel"):
            self.violations.append(": ".join(failure))

    def cuGetErrorName(self, status: c_uint, name: Address):
        poke(ctypes.c_char_p, name, self.ERROR_NAMES.get(status))
        return INVALID_VALUE * (status not in self.ERROR_NAMES)

    def cuInit(self, flags: c_uint):
        assert flags == 0
        self.is_initialised = True

    def cuDeviceGet(self, device: Address, ordinal: c_int):
        assert self.is_initialised
        self._architecture(ordinal)
        poke(c_int, device, ordinal)

    def cuDeviceGetAttribute(self, value: Address, attribute: c_uint, device: c_int):
        major, minor = divmod(int(self.architectures[device][3:]), 10)
        poke(c_int, value, {16: self.multiprocessors, 75: major, 76: minor}[attribute])

    def cuDevicePrimaryCtxRetain(self, context: Address, device: c_int):
        poke(Address, context, self.FIRST_CONTEXT + device)

    def cuCtxGetCurrent(self, context: Address):
        poke(Address, context, 0 if self.current is None else self.FIRST_CONTEXT + self.current)

    def cuCtxSetCurrent(self, context: Address):
        assert not context or 0 <= context - self.FIRST_CONTEXT < len(self.architectures)
        self.thread.current = context - self.FIRST_CONTEXT if context else None

    def cuCtxSynchronize(self):
        self._synchronize()

    def cuThreadExchangeStreamCaptureMode(self, mode: Address):
        self._exchange_mode(mode)

    def cuMemHostAlloc(self, memory: Address, size: c_size_t, flags: c_uint):
        assert flags & 2 and not flags & 4, "a device would not find it at the same address"
        self._map_host(memory, size)

    def cuMemAllocAsync(self, data: Address, size: c_size_t, stream: Address):
        self._allocate(data, size, stream)

    def cuMemFreeAsync(self, data: Address, stream: Address):
        self._release(data, stream)

    def cuMemsetD8Async(
        self, data: Address, value: ctypes.c_uint8, size: c_size_t, stream: Address
    ):
        self._set_memory(data, value, size, stream)

    def cuModuleLoadDataEx(
        self, module: Address, code: Address, count: c_uint, keys: Address, values: Address
    ):
        self._forbid_in_capture()
        options = {peek(c_uint, keys, i): peek(Address, values, i) for i in range(count)}
        if self.compiler_error:
            ctypes.memmove(options[5], self.compiler_error.ljust(options[6], b"\0"), options[6])
            raise Refusal(218)
        target, kernels = ptx.read_module(ctypes.string_at(code).decode())
        ours, theirs = int(self.architectures[self._device()][3:]), int(target[3:].rstrip("a"))
        assert theirs == ours or (theirs < ours and not target.endswith("a")), "wrong architecture"
        self._keep(module, (self._device(), kernels))

    def cuModuleGetFunction(self, function: Address, module: Address, name: ctypes.c_char_p):
        device, kernels = self.objects[module]
        assert device == self._device(), "the module is another context's"
        code = kernels[name.decode()]
        self._keep(
            function, Function(device, code.parameter_bytes, code.most_threads, 48 << 10, code)
        )

    def cuFuncSetAttribute(self, function: Address, attribute: c_uint, value: c_int):
        assert attribute == 8
        if not 0 <= value <= SHARED_KILOBYTES[self.architectures[self._device()]] << 10:
            raise Refusal(INVALID_VALUE)
        self.objects[function].shared_limit = value

    def cuLaunchKernel(
        self,
        function: Address,
        x: c_uint,
        y: c_uint,
        z: c_uint,
        width: c_uint,
        height: c_uint,
        depth: c_uint,
        shared_bytes: c_uint,
        stream: Address,
        parameters: Address,
        extra: Address,
    ):
        cluster = self.objects[function].code.cluster
        assert not any(np.remainder((x, y, z), cluster)), "the grid is not of whole clusters"
        self._launch(
            function, (x, y, z), (width, height, depth), shared_bytes, stream, parameters, extra
        )

    def cuTensorMapEncodeTiled(
        self,
        result: Address,
        data_type: c_uint,
        rank: c_uint,
        address: Address,
        extents: Address,
        strides: Address,
        box: Address,
        steps: Address,
        interleave: c_uint,
        swizzle: c_uint,
        promotion: c_uint,
        fill: c_uint,
    ):
        """The rules are those of its comment in cuda.h."""
        assert int(self.architectures[self._device()][3:]) >= 90, "the GPU has no TMA"
        assert result % 128 == 0 and address % 16 == 0, "the map or the tensor is misaligned"
        assert 1 <= rank <= 5 and promotion <= 3
        size, width = {0: 1, 1: 2, 2: 4, 4: 8}[data_type], (0, 32, 64, 128)[swizzle]
        extents, box, steps = (
            [peek(kind, array, i) for i in range(rank)]
            for kind, array in ((Address, extents), (c_uint, box), (c_uint, steps))
        )
        strides = [peek(Address, strides, i) for i in range(rank - 1)]
        assert all(0 < extent <= 2**32 for extent in extents), "an extent is out of range"
        assert all(stride % 16 == 0 and stride < 2**40 for stride in strides), "a bad stride"
        assert all(0 < extent <= 256 for extent in box) and box[0] * size % 16 == 0, "a bad box"
        assert not width or box[0] * size <= width, "the box is wider than the swizzle"
        assert (interleave, fill, set(steps)) == (0, 0, {1}), "the stand-in has no such map"
        padded = [[*each, 0, 0, 0, 0][:5] for each in (extents, [size, *strides], box)]
        ctypes.memmove(
            result, TENSOR_MAP.pack(address, rank, width, *itertools.chain(*padded)), 128
        )


class Hip(Driver):
    SONAME, DLPACK_TYPE, NAME, FIRST_CURRENT, END_OF_EXTRA = "libamdhip64.so.7", 10, "hip", 0, 3
    ERROR_NAMES = MappingProxyType(
        {
            2: b"hipErrorOutOfMemory",
            101: b"hipErrorInvalidDevice",
            719: b"hipErrorLaunchFailure",
        }
    )

    takes_stripped_code = False

    def _run(self, launch):
        pass

    def _read_code_object(self, code):
        """Its length is not given, so a driver takes that from where the section headers end."""
        header = ctypes.string_at(code, 64)
        assert header[:4] == b"\x7fELF" and struct.unpack_from("HH", header, 16) == (3, 224), (
            "not linked"
        )
        sections, size, count = struct.unpack_from("=Q10xHH", header, 40)
        image = ctypes.string_at(code, sections + size * count)
        command = ["llvm-readelf-22", "--notes", "--symbols", "--section-headers", "-"]
        return subprocess.run(command, input=image, capture_output=True, check=True).stdout.decode()

    def hipGetErrorName(self, status: c_uint):
        name = self.ERROR_NAMES.get(status, b"hipErrorUnknown")
        return ctypes.cast(name, ctypes.c_void_p).value

    def hipGetLastError(self):
        return vars(self.thread).pop("last_error", 0)

    def hipGetDevicePropertiesR0600(self, properties: Address, device: c_int):
        name = f"{self._architecture(device)}:sramecc+:xnack-".encode()
        ctypes.memmove(properties, (b"\xff" * 1160 + name).ljust(1472, b"\0"), 1472)

    def hipGetDevice(self, device: Address):
        poke(c_int, device, self.current)

    def hipSetDevice(self, device: c_int):
        self._architecture(device)
        self.thread.current = device

    def hipDeviceSynchronize(self):
        self._synchronize()

    def hipThreadExchangeStreamCaptureMode(self, mode: Address):
        self._exchange_mode(mode)

    def hipHostMalloc(self, memory: Address, size: c_size_t, flags: c_uint):
        assert flags & 0x40000000, "atomic operations need coherent memory"
        self._map_host(memory, size)

    def hipMallocAsync(self, data: Address, size: c_size_t, stream: Address):
        self._allocate(data, size, stream)

    def hipFreeAsync(self, data: Address, stream: Address):
        self._release(data, stream)

    def hipMemsetD8Async(
        self, data: Address, value: ctypes.c_uint8, size: c_size_t, stream: Address
    ):
        self._set_memory(data, value, size, stream)

    def hipModuleLoadData(self, module: Address, code: Address):
        self._forbid_in_capture()
        text = self._read_code_object(code)
        assert f"amdgcn-amd-amdhsa--{self.architectures[self._device()]}\n" in text, (
            "wrong architecture"
        )
        if not self.takes_stripped_code:
            assert " .strtab " in text, "ROCclr reads no ELF file that lacks a .strtab"
            text = re.sub(r"Symbol table '.dynsym'.*?\n\n", "", text, flags=re.DOTALL)
        self._keep(module, (self._device(), text))

    def hipModuleGetFunction(self, function: Address, module: Address, name: ctypes.c_char_p):
        device, text = self.objects[module]
        assert device == self._device(), "the module is another device's"
        assert re.search(rf"\d {name.decode()}\.kd\n", text), "its descriptor is not in .symtab"
        [entry] = (
            each
            for each in text.split("\n  - ")
            if f" {name.decode()}\n" in each and ".kernarg" in each
        )
        fields = {key: int(value) for key, value in re.findall(r"\.(\w+): +(\d+)\n", entry)}
        assert "hidden_" not in entry and set(re.findall(r"\.size: +(\d+)", entry)) == {"8"}
        shared = (SHARED_KILOBYTES[self.architectures[device]] << 10) - fields[
            "group_segment_fixed_size"
        ]
        self._keep(
            function,
            Function(
                device, fields["kernarg_segment_size"], fields["max_flat_workgroup_size"], shared
            ),
        )

    def hipModuleLaunchKernel(
        self,
        function: Address,
        x: c_uint,
        y: c_uint,
        z: c_uint,
        width: c_uint,
        height: c_uint,
        depth: c_uint,
        shared_bytes: c_uint,
        stream: Address,
        parameters: Address,
        extra: Address,
    ):
        assert x * width < 2**32, "too many threads along x"
        self._launch(
            function, (x, y, z), (width, height, depth), shared_bytes, stream, parameters, extra
        )
