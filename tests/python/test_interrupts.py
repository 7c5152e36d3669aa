"""Ctrl-C stops whatever Muntin is doing. Each case runs in a process of its own, since one that
fails never ends."""

import os
import signal
import subprocess
import sys
import time

import pytest

KERNELS = """
import muntin as mt

@mt.kernel
def endless_while(x, n, only):
    if only < 0 or mt.block_idx.x == only:
        while x[0] == 0:
            x[1] = 1

@mt.kernel
def one_long_loop(x, n, only):
    total = x[0]
    for _ in range(n * n):
        total = total * 0.5 + 1
    x[1] = total

@mt.kernel
def nested_loops(x, n, only):
    total = x[0]
    for _ in range(n):
        for _ in range(n // 10000):
            total = total * 0.5 + 1
    x[1] = total

@mt.kernel
def short_loops(x, n, only):
    total = x[0]
    for _ in range(1000):
        for _ in range(1000):
            for _ in range(1000):
                for _ in range(1000):
                    total = total * 0.5 + 1
    x[1] = total

@mt.kernel
def brief(x, n, only):
    mt.atomic_add(x[1], 1.0)

@mt.jit
def launch(kernel: mt.Constexpr, x, n: int, blocks=1, block: mt.Constexpr = 1, only=-1):
    kernel(x, n, only).launch(grid=blocks, block=block)

@mt.jit
def host_loop(x, n: int):
    while n != 1:
        n = n // 2 * 2
    return n

@mt.jit
def loop_of_launches(x, n: int):
    for _ in range(n * n):
        brief(mt.zeros_like(x), n, 0).launch(grid=1)

@mt.kernel
def unrolled(x, count: mt.Constexpr):
    for i in mt.range_constexpr(count):
        x[i] = mt.sqrt(x[i + 1] * x[i + 2] + i).to(mt.f8e4m3)  # which is much for LLVM

@mt.jit
def much_code(x, count: mt.Constexpr):
    unrolled(x, count).launch(grid=1)

@mt.jit
def endless(x):
    endless_while(x, 0, -1).launch(grid=2)
"""

# The signal comes once the call has had so much of a processor, however busy the machine is.
DRIVER = """
import signal, time
import numpy as np
from kernels import *

def arm(seconds, handler=signal.default_int_handler, again=0):
    signal.signal(signal.SIGPROF, handler)
    signal.setitimer(signal.ITIMER_PROF, seconds, again)

def stops(call, after=0.1):
    arm(after)
    start = time.process_time()
    try:
        call()
    except KeyboardInterrupt:
        assert time.process_time() - start < after + 1
    else:
        raise AssertionError("it ran to its end")
    y = np.zeros(2, np.float32)
    launch(brief, y, 0, 10000)
    assert y[1] == 10000

x, n = np.zeros(2, np.float32), 2**30
"""

CASES = {
    "kernels": """
for kernel in (endless_while, one_long_loop, nested_loops, short_loops):
    stops(lambda: launch(kernel, x, n))
stops(lambda: launch(endless_while, x, n, 1, 64))
""",
    "workers": """
stops(lambda: launch(brief, x, n, 2**50))
stops(lambda: launch(endless_while, x, n, 64))
stops(lambda: launch(endless_while, x, n, 64, only=63))
""",
    "host": """
stops(lambda: host_loop(x, n))
stops(lambda: loop_of_launches(x, n))
""",
    "simulator": """
for target in ("sim:cpu", "sim:sm_80"):
    for arguments in [(endless_while, x, n, 1, 32), (brief, x, n, 2**50)]:
        compiled = launch.compile(*arguments, target=target)
        stops(lambda: compiled(*arguments))
""",
    "compiler": """
large = np.zeros(6000, np.float32)
stops(lambda: much_code(large, 4000), 0.01)
start = time.process_time()
much_code.compile(large, 4000, target="sim:cpu")  # which stages twice, and stops short of LLVM
stops(lambda: much_code(large, 4000), time.process_time() - start + 0.3)
""",
    "PyTorch's threads": """
import torch
stops(lambda: launch(endless_while, torch.zeros(2), n, 64, only=63))
""",
    "a handler that returns": """
ticks = []
def tick(*_):
    ticks.append(0)
    x[0] = len(ticks) >= 3
arm(0.05, tick, again=0.05)
launch(endless_while, x, n)
signal.setitimer(signal.ITIMER_PROF, 0)
assert len(ticks) >= 3
""",
}


@pytest.mark.parametrize(
    ("case", "threads"), [*((case, "2") for case in CASES), ("workers", "1")], ids=str
)
def test_from_python(case, threads, tmp_path):
    (tmp_path / "kernels.py").write_text(KERNELS)
    (tmp_path / "main.py").write_text(DRIVER + CASES[case])
    environment = os.environ | {"MUNTIN_NUM_THREADS": threads}
    subprocess.run([sys.executable, tmp_path / "main.py"], env=environment, check=True, timeout=200)


@pytest.mark.parametrize("target", ["cpu", "sim:cpu"])
def test_from_the_command_line(target, tmp_path):
    (tmp_path / "kernels.py").write_text(KERNELS)
    command = ["muntin", "run", "kernels.py:endless", "x=zeros:f32[2]", "--target", target]
    with subprocess.Popen(
        [*command, "-o", "x=out.npy"],
        cwd=tmp_path,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),  # noqa: PLW1509
    ) as process:
        time.sleep(0.3)
        process.send_signal(signal.SIGINT)
        assert process.wait(60) == -signal.SIGINT
    assert os.listdir(tmp_path) == ["kernels.py"]
