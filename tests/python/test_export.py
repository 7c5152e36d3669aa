"""Exports, run through their headers with libmuntin-runtime alone."""

import os
import platform
import re
import runpy
import subprocess
import threading

import muntin as mt
import numpy as np
import pytest
from export_support import BUILD, FROZEN, ROOT, STRICT, Linked, best_cpu, exported, run
from fuse_support import EXPRESSIONS, assert_agrees, fused, inputs, reference
from muntin import ops

MATRIX, VECTOR = mt.spec("f32[?,?]"), mt.spec("f32[?]")
on_x86 = pytest.mark.skipif(platform.machine() != "x86_64", reason="it has code for x86-64")
unsanitized = pytest.mark.skipif(
    "libasan" in os.environ.get("LD_PRELOAD", ""), reason="this runtime needs the sanitizers' own"
)

KERNELS = mt.module("""
    N = mt.dim("N")
    D = mt.dim("D", static=True)

    @mt.kernel
    def take_kernel(table, ids, out):
        out[mt.block_idx.x] = table[ids[mt.block_idx.x]]

    @mt.jit
    def take(table: mt.Tensor, ids: mt.Tensor[mt.i64, (N,)], out: mt.Tensor[mt.i8, (N,)]):
        take_kernel(table, ids, out).launch(grid=N)

    @mt.jit
    def width(x: mt.Tensor[mt.f32, (N, D)]):
        return D

    @mt.jit
    def numbers(a: int, seed: mt.u64, scale: float, flag: bool):
        return a // 2, seed, scale * 2, not flag

    @mt.jit
    def only_dense(x: mt.Tensor):
        assert mt.is_static(x.stride[0])
        return x.shape[0]

    @mt.jit
    def features():
        return mt.target.vector_bits, mt.target.has_byte_dot

    @mt.struct
    class Pair:
        rows: mt.Tensor
        shift: int

    @mt.jit
    def nested(pair: Pair, more, apply, layout, dtype, word, count: mt.Constexpr):
        total = apply(pair.rows.shape[0] + pair.shift) + more["k"][1] + layout(3) + len(word)
        return Pair(mt.zeros((count,), dtype), total)
""")


def message_of(function, *arguments):
    with pytest.raises(mt.Error) as caught:
        function(*arguments)
    return type(caught.value), str(caught.value).removeprefix("error: ").removeprefix("error: ")


# ---- Every size ----


@pytest.mark.parametrize(
    "expression",
    [
        "x * y + 2",
        "mt.exp(x - y.max(axis=1, keepdims=True)) / x.var(axis=0)[:1].sum()",
        "mt.concatenate([x, y], axis=1)[:, 1:].reshape(-1), x[mt.arange(x.shape[0]), i]",
    ]
    if not os.environ.get("MUNTIN_TEST_EVERY_EXPORT")
    else EXPRESSIONS,
)
def test_a_fused_function_takes_every_size_and_stride(expression, tmp_path):
    function = exported(tmp_path, fused(expression), MATRIX, MATRIX, mt.spec("i32[?]"))
    for shape in [(37, 101), (5, 4), (2, 20), (900, 8), (3, 3000)]:
        arrays = inputs(*shape)
        for arrange in (np.asarray, np.asfortranarray, lambda a: np.repeat(a, 2, -1)[..., ::-2]):
            given = {name: arrange(array) for name, array in arrays.items()}
            assert_agrees(function(*given.values()), reference(expression, **given), 1e-4)


def test_broadcasting_and_its_errors_are_those_of_a_call(tmp_path):
    jitted = fused("x * y + x", "x, y")
    function = exported(tmp_path, jitted, MATRIX, MATRIX)
    shapes = [(6, 70), (1, 70), (6, 1), (1, 1), (0, 70), (0, 1)]
    for x in (inputs(*shape)["x"] if shape[0] else np.ones(shape, np.float32) for shape in shapes):
        for y in (np.full(shape, 0.5, np.float32).cumsum(1, np.float32) for shape in shapes):
            if {len(x), len(y)} != {0, 6}:
                assert_agrees(function(x, y), x * y + x)
    x, y = np.ones((6, 70), np.float32), np.ones((6, 69), np.float32)
    assert message_of(function, x, y) == message_of(jitted, x, y)


def test_a_long_sum_stays_accurate_in_the_broadest_code(tmp_path):
    function = exported(tmp_path, fused("x.sum()", "x"), VECTOR)
    tenth = np.float32(0.1)
    assert function(np.broadcast_to(tenth, 30_000_000)) == pytest.approx(3e6, rel=1e-4)
    assert function(np.zeros(0, np.float32)) == 0


def test_usual_sizes_get_the_bits_of_a_call_whatever_came_before(tmp_path):
    function = exported(tmp_path, ops.rms_norm, MATRIX, VECTOR)
    for shape in [(9, 3000), (200_000, 30), (50, 100), (300, 100)]:
        x, weight = inputs(*shape)["x"], np.ones(shape[1], np.float32)
        function(np.asfortranarray(x), weight)
        expected = ops.rms_norm.compile(x, weight, target=best_cpu())(x, weight)
        np.testing.assert_array_equal(function(x, weight), expected)


def test_every_magnitude(tmp_path):
    types = [mt.spec(each) for each in ("i8[?]", "i64[?]", "i8[?]")]
    take, out = exported(tmp_path, KERNELS.take, *types), np.zeros(1, np.int8)
    table = np.zeros(2_500_000_000, np.int8)
    table[-1] = 7
    take(table, np.array([len(table) - 1]), out)
    assert out[0] == 7
    take(np.broadcast_to(np.int8(9), 2**60), np.array([2**60 - 1]), out)
    assert out[0] == 9

    numbers = exported(tmp_path, KERNELS.numbers, 1, 2**63, 1.0, True, name="numbers")
    for a, seed in [(5, 3), (-(2**40), 2**64 - 1), (-(2**63), 0), (2**63 - 1, 2**63)]:
        assert numbers(a, seed, 0.25, False) == (a // 2, seed, 0.5, True)


def test_index_bits_32_refuses_by_name(tmp_path):
    types = [mt.spec(each) for each in ("i8[?]", "i64[?]", "i8[?]")]
    take = exported(tmp_path, KERNELS.take, *types, index_bits=32)
    with pytest.raises(mt.LaunchError, match=r"'table': shape\[0\] = 2147483648 does not fit"):
        take(np.broadcast_to(np.int8(9), 2**31), np.array([0]), np.zeros(1, np.int8))


# ---- Errors ----


def test_errors_are_those_of_a_call(tmp_path):
    table, ids, out = np.arange(10, dtype=np.int8), np.array([1, 2]), np.zeros(2, np.int8)
    compiled = KERNELS.take.compile(table, ids, out)
    take = exported(tmp_path, KERNELS.take, table, ids, out)
    for arguments in [
        (table, np.array([1, 10]), out),
        (table, ids, np.zeros(3, np.int8)),
        (table, ids, table[:2]),
        (table, ids, np.lib.stride_tricks.as_strided(out, (2,), (0,))),
    ]:
        assert message_of(take, *arguments) == message_of(compiled, *arguments)
    kind, text = message_of(take, table, ids.astype(np.int32), out)
    assert kind is mt.LaunchError and "export it again" in text
    assert (
        text.split("help")[0]
        == message_of(compiled, table, ids.astype(np.int32), out)[1].split("help")[0]
    )
    assert "argument 'ids': the tensor's view is NULL" in message_of(take, table, None, out)[1]
    take(table, ids, out)
    assert list(out) == [1, 2]


def test_in_place_allows_only_the_same_view(tmp_path):
    source = '@mt.jit(in_place={"out": "x"})\ndef f(x, out):\n    out[:] = mt.ops.add(x, x)'
    function = exported(tmp_path, mt.module(source).f, VECTOR, VECTOR)
    x = np.arange(9, dtype=np.float32)
    function(x, x)
    assert x[8] == 16
    with pytest.raises(mt.LaunchError, match="in_place allows only the very same view"):
        function(x[1:], x[:-1])


def test_what_was_fixed_is_refused_by_name(tmp_path):
    width = exported(tmp_path, KERNELS.width, mt.spec("f32[?,64]"), name="width")
    assert "arg_x is f32[?,64]" in (tmp_path / "width.h").read_text()
    assert width(np.zeros((3, 64), np.float32)) == 64
    with pytest.raises(mt.LaunchError, match=r"'x': shape\[1\] = 32, but .* compiled for 64"):
        width(np.zeros((3, 32), np.float32))

    dense = exported(tmp_path, KERNELS.only_dense, VECTOR, name="dense")
    assert dense(np.zeros(5, np.float32)) == 5
    with pytest.raises(mt.LaunchError, match=r"'x': .* last stride of 1 is stride\[0\]"):
        dense(np.zeros(10, np.float32)[::2])


@pytest.mark.parametrize(
    "options, words",
    [
        ({"name": "double"}, "'double' cannot name a function"),
        ({"name": "int32_t"}, "cannot name a function"),
        ({"name": "muntin_call"}, "cannot name a function"),
        ({"name": "../f"}, "cannot name a function"),
        ({"name": ""}, "cannot name a function"),
        ({"name": "f" * 201}, "cannot name a function"),
        ({"targets": ["cpu:avx2", "cpu:neon"]}, "both cpu:avx2 and cpu:neon"),
        ({"targets": "sim:sm_80"}, "no code to export"),
        ({"targets": ["cpu", "tpu"]}, "no target named 'tpu'"),
        ({"targets": [80]}, "the target is 80"),
    ],
)
def test_what_cannot_be_exported_leaves_no_file(options, words, tmp_path):
    with pytest.raises(mt.CompileError, match=words):
        KERNELS.features.compile().export(tmp_path, **options)
    assert not list(tmp_path.iterdir())


@on_x86
def test_code_that_reaches_outside_itself_is_neither_loaded_nor_exported(tmp_path):
    source = "@mt.kernel\ndef k():\n    mt.unsafe.assembly('call puts')\n"
    (tmp_path / "f.py").write_text(
        f"import muntin as mt\n{source}@mt.jit\ndef f():\n    k().launch(grid=1)"
    )
    for words in (["run", "f.py"], ["export", "f.py", "-o", "."]):
        done = subprocess.run(
            ["muntin", *words], cwd=tmp_path, capture_output=True, text=True, check=False
        )
        assert done.returncode == 1 and "refers to 'puts', which is not a part" in done.stderr


@pytest.mark.parametrize(
    "edits",
    [
        {'values[0].name = "a";': ""},
        {
            "muntin_value values[4]": "muntin_value values[5]",
            "return muntin": "values[4] = values[0]; return muntin",
            "values, 4": "values, 5",
        },
    ],
    ids=["unnamed", "twice"],
)
def test_values_that_are_not_the_header_s_are_refused(edits, tmp_path):
    KERNELS.numbers.compile(a=1, seed=1, scale=1.0, flag=True).export(tmp_path, name="f")
    header = tmp_path / "f.h"
    for old, new in edits.items():
        header.write_text(header.read_text().replace(old, new))
    with pytest.raises(mt.LaunchError, match="'a': its place, name or kind is not that in"):
        Linked(tmp_path, "f")(1, 1, 1.0, True)


def test_a_later_format_is_refused(tmp_path):
    KERNELS.features.compile().export(tmp_path, name="f")
    sections = run("readelf", "-SW", tmp_path / "f.o")
    code = bytearray((tmp_path / "f.o").read_bytes())
    code[int(re.search(r"\.rodata +PROGBITS +\w+ (\w+)", sections)[1], 16)] = 200
    (tmp_path / "f.o").write_bytes(code)
    with pytest.raises(mt.LaunchError, match="has format 200, and this runtime reads"):
        Linked(tmp_path, "f")()


# ---- The header ----


def test_structures_and_constants(tmp_path):
    pair, layout = KERNELS.Pair(VECTOR, 1), mt.layout("4:10")
    fixed = lambda n: 2 * n, layout, mt.i16, "four", 3
    function = exported(tmp_path, KERNELS.nested, pair, {"k": (None, 0)}, *fixed)
    zeros, total = function(np.ones(5, np.float32), 2, 1000)
    assert (zeros.dtype, zeros.shape, total) == (np.int16, (3,), 2 * 7 + 1000 + 30 + 4)
    parameters = re.findall(
        r"^    [\w ]+ \*?(arg_\w+),$", (tmp_path / "f.h").read_text(), re.MULTILINE
    )
    assert parameters == ["arg_pair_rows", "arg_pair_shift", "arg_more_k_1"]


def test_parameters_follow_the_signature_rather_than_the_given_values(tmp_path):
    module = mt.module("""
        @mt.struct
        class Scale:
            by: mt.f32

        @mt.jit
        def f(shift: float, scale: Scale, *, count=0, **more):
            return (shift + count + more["extra"]) * scale.by
    """)
    given = {"extra": 0, "count": 0, "scale": module.Scale(1), "shift": 0}
    function = exported(tmp_path, module.f, **given)
    parameters = re.findall(r"(\w+ arg_\w+),", (tmp_path / "f.h").read_text())
    assert parameters == [
        "double arg_shift",
        "double arg_scale_by",
        "int64_t arg_count",
        "int64_t arg_extra",
    ]
    assert function(0.25, 0.5, 1, 2) == 1.625


def test_users_text_stays_text_in_c_and_cpp(tmp_path):
    text = '*/ #error "\\\n??/ %s é /*'
    function = mt.module(
        "@mt.jit\ndef f(int, é, è, context, keyed, word):\n"
        "    return int + 10 * é + 100 * è + context + sum(keyed.values()) + len(word)"
    ).f
    linked = exported(tmp_path, function, 0, 0, 0, 0, {text: 0, "a b": 0, "a-b": 0}, text)
    assert linked(1, 2, 3, 1000, 10_000, 20_000, 40_000) == 71_321 + len(text)
    headers = "".join(f'#include "{each}"\n' for each in (*ROOT.glob("include/muntin/*.h"), "f.h"))
    for compiler, *options in (("cc", "-xc", "-std=c11"), ("c++", "-xc++", "-std=c++11")):
        includes = f"-I{ROOT}/include", f"-I{tmp_path}"
        run(
            compiler, *options, "-pedantic", *STRICT, *includes, "-fsyntax-only", "-", input=headers
        )


def test_the_command_puts_parameters_in_the_source_order(tmp_path):
    types = "eps=0.1", "weight=f32[?]", "x=f32[?,4096]"
    run(
        "muntin",
        "export",
        "muntin.ops:rms_norm",
        *types,
        "--target",
        best_cpu(),
        "-o",
        tmp_path / "new",
    )
    x, weight = inputs(4, 50)["x"], np.arange(50, dtype=np.float32)
    expected = x / np.sqrt((x.astype(float) ** 2).mean(1, keepdims=True) + 3.0) * weight
    assert_agrees(Linked(tmp_path / "new", "rms_norm")(x, weight, 3.0), expected)
    symbols = run("nm", "--extern-only", "-j", tmp_path / "new/rms_norm.o")
    assert re.fullmatch(r"rms_norm_exported\nrms_norm_exported_\w+\n", symbols)


@pytest.mark.parametrize(
    "words, status, message",
    [
        ((), 2, "writes to one folder"),
        (("-o", ".", "--minimal=yes"), 2, "'--minimal' takes no value"),
        (("-o", "no/such"), 1, "cannot write 'no/such/softmax.h'"),
        (("-o", ".", "--name", "class"), 1, "cannot name a function"),
    ],
)
def test_the_command_refuses(words, status, message, tmp_path):
    command = ["muntin", "export", "muntin.ops:softmax", "x=f32[4]", "--target", best_cpu(), *words]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=False)
    assert done.returncode == status and message in done.stderr
    assert not list(tmp_path.iterdir())


def test_a_write_that_fails_leaves_the_old_export_whole(tmp_path):
    command = "muntin", "export", "muntin.ops:gelu", "--minimal", "--target", best_cpu(), "-o", "."
    run(*command, "x=f32[?]", cwd=tmp_path)
    before = {path: path.read_bytes() for path in tmp_path.iterdir()}
    room = len(before[tmp_path / "gelu.h"]) + 100  # for a header, but not for an object
    limited = "prlimit", f"--fsize={room}", *command, "x=f16[?]"
    done = subprocess.run(limited, cwd=tmp_path, capture_output=True, text=True, check=False)
    assert done.returncode == 1 and "cannot write './gelu.o'" in done.stderr
    assert {path: path.read_bytes() for path in tmp_path.iterdir()} == before


def test_a_header_links_only_with_an_object_that_it_describes(tmp_path):
    def export(folder, dtype, target):
        compiled = mt.ops.gelu.compile(mt.spec(f"{dtype}[1]"))
        compiled.export(tmp_path / folder, name="f", targets=target, minimal=True)

    export("stale", "f32", best_cpu())
    export("other", "f16", best_cpu())
    export("alike", "f32", [best_cpu(), "sm_80"])
    for folder in ("other", "alike"):
        (tmp_path / folder / "f.o").write_bytes((tmp_path / "stale/f.o").read_bytes())
    assert Linked(tmp_path / "alike", "f")(np.float32([20])) == 20
    with pytest.raises(OSError, match=r"undefined symbol: f_exported_\w{16}"):
        Linked(tmp_path / "other", "f")


def test_source_that_must_know_a_size_has_only_a_minimal_export(tmp_path):
    (tmp_path / "f.py").write_text(
        "import muntin as mt\n@mt.jit\ndef f(x):\n"
        "    return 1 if mt.const_expr(mt.specialize(x.shape[0] < 10)) else 2\n"
    )
    command = "muntin", "export", "f.py", "x=f32[4]", "-o", "."
    refusal = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=False)
    assert refusal.returncode == 1 and "which a minimal export does without" in refusal.stderr
    run(*command, "--minimal", cwd=tmp_path)
    function = Linked(tmp_path, "f")
    assert function(np.zeros(9, np.float32)) == 1
    with pytest.raises(mt.LaunchError, match="no code for arguments of these sizes"):
        function(np.zeros(10, np.float32))


def test_threads_may_make_the_first_call_at_once(tmp_path):
    function = exported(tmp_path, fused("x + 1", "x"), VECTOR)
    start, results = threading.Barrier(8), [None] * 8

    def call(i):
        start.wait()
        results[i] = function(np.full(50_000, i, np.float32)[:: 1 + i % 2]).mean()

    threads = [threading.Thread(target=call, args=(i,)) for i in range(8)]
    for step in (threading.Thread.start, threading.Thread.join):
        list(map(step, threads))
    assert results == list(range(1, 9))


# ---- Targets ----

REPORTER = """
#include "f.h"
#include <stdio.h>
int main(void) {
    muntin_result *result;
    muntin_error error;
    if (f(NULL, &result, &error)) return puts(error.cause), 0;
    const muntin_value *items = muntin_result_value(result)->group.items;
    printf("%d %d", (int)items[0].integer, items[1].boolean);
}
"""


@on_x86
@unsanitized
def test_the_best_features_are_chosen_as_it_runs(tmp_path):
    KERNELS.features.compile().export(tmp_path, name="f", targets=["sm_80", "cpu"])
    inputs = "-xc", "-", "-xnone", "f.o", BUILD / "libmuntin-runtime.a", "-lm"
    run("cc", f"-I{ROOT}/include", "-I.", *inputs, input=REPORTER, cwd=tmp_path)
    assert run("./a.out", cwd=tmp_path) == "{} {:d}".format(*KERNELS.features())
    assert run("qemu-x86_64", "-cpu", "Haswell", "a.out", cwd=tmp_path) == "256 0"
    refusal = run("qemu-x86_64", "-cpu", "Nehalem", "a.out", cwd=tmp_path)
    assert "cpu:avx2, sm_80, which this processor cannot run" in refusal


# ---- Exports that users already have ----


def test_steps_keep_their_numbers():
    stored = (FROZEN / "steps.txt").read_text().split()
    present = re.findall(r"^STEP\((\w+)", (ROOT / "src/runtime/steps.h").read_text(), re.MULTILINE)
    assert present[: len(stored)] == stored


@on_x86
def test_the_host_s_arithmetic_in_format_1(tmp_path):
    function = Linked(FROZEN, "arithmetic", tmp_path)
    in_python = runpy.run_path(str(FROZEN / "source.py"))["formulas"]
    for arguments in [(7, 3, 2.5, True), (-36, 5, -0.75, False), (2**40 + 1, 2**21, 1e6, True)]:
        assert function(*arguments) == pytest.approx(in_python(*arguments), rel=1e-15, abs=0)
    with pytest.raises(mt.LaunchError, match=r"by zero(.|\n)*source\.py:\d+"):
        function(1, 0, 1.0, True)


@on_x86
def test_kernels_in_format_1(tmp_path, capfd):
    function = Linked(FROZEN, "lookup", tmp_path)
    table = np.arange(40_000, dtype=np.float32).reshape(-1, 8)
    ids = np.random.default_rng(0).integers(0, len(table), 30_000, np.int32)
    for given in (table, np.asfortranarray(table)):
        sums, (width, first) = function(given, ids, 0.5)
        np.testing.assert_array_equal(sums, 2 * (table[ids].sum(1) + 0.5))
        assert width == 8 and first.tolist() == table[0].tolist()
    assert capfd.readouterr().out == "30000 rows\nshifted by 0.5\nshifted by 0.5\n" * 2
    ids[77] = -3
    with pytest.raises(
        mt.KernelFault, match=r"index -3 is outside .* \(size 5000\), in block \(77,"
    ):
        function(table, ids, 0.5)
    with pytest.raises(mt.LaunchError, match=r"'query.table': shape\[1\] = 4, but"):
        function(table[:, :4], ids, 0.5)


# ---- What is installed ----


@unsanitized
def test_the_runtime_is_small_and_stands_alone(tmp_path):
    header = (ROOT / "include/muntin/runtime.h").read_text()
    declared = set(re.findall(r"^MUNTIN_API [^;(]*?(\w+)\(", header, re.MULTILINE))
    archive, library = BUILD / "libmuntin-runtime.a", BUILD / "libmuntin-runtime.so"
    assert set(run("nm", "--dynamic", "--defined-only", "-j", library).split()) == declared
    assert set(run("nm", "--extern-only", "--defined-only", "-j", archive).split()) == declared
    needed = re.findall(r"\(NEEDED\).*\[([\w+]+)", run("readelf", "--dynamic", library))
    assert set(needed) <= {"libc", "libm", "libdl", "libpthread", "ld"}
    run("strip", "-o", tmp_path / "stripped", library)
    assert (tmp_path / "stripped").stat().st_size < 200_000


@unsanitized
def test_other_projects_find_what_is_installed(tmp_path):
    run("cmake", "--install", BUILD, "--prefix", tmp_path / "first")
    prefix = (tmp_path / "first").rename(tmp_path / "moved")
    project, build = ROOT / "examples/deploy", tmp_path / "build"
    options = f"-DCMAKE_PREFIX_PATH={prefix}", f"-DKERNEL_TARGET={best_cpu()}"
    run("cmake", "-S", project, "-B", build, "-G", "Ninja", *options)
    run("cmake", "--build", build)
    assert len((project / "main.c").read_text().splitlines()) < 40
    assert not re.search("muntin|stdc|LLVM", run("readelf", "--dynamic", build / "deploy"))
    said = run(build / "deploy", env={"MUNTIN_NUM_THREADS": "2"})
    x = (np.arange(256 * 256) % 7).reshape(256, 256)
    expected = x[0] / np.sqrt((x[0] ** 2).mean() + 1e-5) @ x[:, 1]
    assert float(re.search(r"y\[0, 1\] = (\S+)", said)[1]) == pytest.approx(expected, abs=0.01)
    assert said.count("allocates") == said.count("releases") >= 2
    assert "lends 2 threads" in said

    def flags(package):
        [file] = prefix.rglob(f"{package}.pc")
        found = run(
            "pkg-config", "--cflags", "--libs", package, env={"PKG_CONFIG_PATH": str(file.parent)}
        )
        return *found.split(), f"-Wl,-rpath,{file.parents[1]}", "-o", tmp_path / package

    exports = build / "deploy.exports"
    run(
        "cc",
        "-fopenmp",
        project / "main.c",
        f"-I{exports}",
        *exports.glob("*.o"),
        *flags("muntin-runtime"),
    )
    assert run(tmp_path / "muntin-runtime", env={"MUNTIN_NUM_THREADS": "2"}) == said
    run("cc", ROOT / "examples/softmax.c", *flags("muntin"))
    assert "0.6652" in run(tmp_path / "muntin", ROOT / "examples/softmax.py")
