"""Control flow and exact integers. The reference is Python, running the very same source."""

import dataclasses
import itertools
import textwrap

import muntin as mt
import numpy as np
import pytest

pytestmark = pytest.mark.portable

WRAPPERS = """
@mt.jit
def on_host(a: int, b: int):
    return f(a, b)

@mt.kernel
def kernel(a: int, b: int, out: mt.Tensor):
    value = f(a, b)
    out[0] = value >> 32
    out[1] = value & 0xFFFFFFFF

@mt.jit
def in_kernel(a: int, b: int, out: mt.Tensor):
    kernel(a, b, out).launch(grid=1)
"""

PROGRAMS = {
    "if_else": """
        x = 1
        if a < b:
            x = a * 3
        elif a == b:
            x += 10
        else:
            x = b - a
        return x
    """,
    "early_returns": """
        if a < 0:
            return -1
        for i in range(a):
            if i * i > b:
                return i
        return 99
    """,
    "break_continue_else": """
        total = 0
        for i in range(a, b):
            if i % 3 == 0:
                continue
            if i > 7:
                break
            total += i
        else:
            total += 1000
        return total
    """,
    "while_else": """
        n = 0
        while a < b:
            a += 2
            n += 1
            if n == 4:
                break
        else:
            n = -n
        return n * 100 + a
    """,
    "while_true_sets_a_name": """
        while True:
            found = a * 2
            if a >= b:
                break
            a += 1
        return found
    """,
    "while_true_returns": """
        while True:
            if a >= b:
                return a
            a += 3
    """,
    "steps": """
        total = 0
        for i in range(a, b, 3):
            total = total * 2 + i
        for i in range(b, a, -2):
            total += i
        for i in range(a, b, a * a + 1):
            total -= i
        return total
    """,
    "nested": """
        total = 0
        for i in range(a):
            for j in range(i, b):
                k = 0
                while k < j:
                    k += 2
                    if k == i:
                        continue
                    total += k
                if total > 50:
                    break
        return total
    """,
    "swap": """
        x, y = 0, 1
        for _ in range(b):
            x, y = y, x + y
        return x + a
    """,
    "unrolled_with_run_time_exits": """
        total = 0
        for k in (1, 2, 3, 5, 8):
            if k == a:
                continue
            if k > b:
                break
            if k == 8:
                return -total
            total += k
        return total
    """,
    "lists_and_dicts": """
        sums = [0, 0, 0]
        counts = {"odd": 0, "even": 0}
        for i in range(b):
            for k in (0, 1, 2):
                sums[k] += i * k + a
            if i % 2:
                counts["odd"] += 1
            else:
                counts["even"] += 2
        return sum(sums) + counts["odd"] * 1000 + counts["even"]
    """,
    "list_made_anew": """
        values = [a, b]
        for _ in range(b):
            values = [v + 1 for v in reversed(values)]
        return values[0] * 100 + values[1]
    """,
    "tuples": """
        state = (a, (b, 7))
        for i in range(b):
            first, (second, seven) = state
            state = (second, (first + i, seven))
        return state[0] + state[1][0] * len([0] * state[1][1])
    """,
    "closures": """
        count = 0
        def bump(by=2):
            nonlocal count
            if by > 3:
                return
            count += by
        for i in range(b):
            bump(i)
        if a > 0:
            bump()
        return count
    """,
    "short_circuits": """
        x = b != 0 and a // b > 1
        y = a or b
        z = 0 < a < b <= 9
        return int(x) + 10 * y + 1000 * z + (a // b if b else 5) + (not a)
    """,
    "floors": "return a // (b or 5) * 1000 + a % (b or -7) + a // 4 + a % -3 + -(-a // 5)",
    "bits": "return ((a & b) ^ (a | 5)) + (~a << 3) + (b >> 1) + (a << abs(b)) + (a >> abs(b))",
    "extremes": "return min(a, b, 3) * 100 + max(a, -b) + abs(a - b)",
    "powers": "return a**3 + a ** abs(b) + 2 ** abs(a)",
    "hash_in_a_loop": """
        h = 14695981039346656037
        for i in range(abs(b) + 3):
            h = (h ^ (a + i) & 255) * 1099511628211
        return h & (2**64 - 1)
    """,
    "hash_unrolled": """
        h = a
        for k in (1, 2, 3, 4, 5, 6):
            h = h * 0x9E3779B97F4A7C15 + b * k
        return h % 2**64
    """,
    "compile_time_loop": """
        n = 1
        while n < 100:
            n *= 2
        return len([0] * n) + a
    """,
    "an_arm_that_raises_sets_nothing": """
        if a < 0:
            x = -a
        elif a < 100:
            x = a * b
        else:
            raise ValueError("too large")
        return x
    """,
    "recursion": """
        def triangle(n):
            return 0 if n == 0 else n * a + triangle(n - 1)
        return triangle(20) + b
    """,
    "name_reused_with_another_type": """
        t = (1, 2)
        for i in range(b):
            t = i
            a += t
        return a
    """,
    "run_time_index_into_a_tuple": "return (3, a, 11, b)[(a + b) % 4]",
    "long_chain": """
        for k in tuple(range(150)):
            a = (a * 7 + k) // 8 if a > b else max(a + 1, k % 5)
        return a
    """,
}


def both(body):
    source = "def f(a, b):\n" + textwrap.indent(textwrap.dedent(body).strip(), "    ") + "\n"
    names = {}
    exec(source, names)
    return names["f"], mt.module(source + WRAPPERS)


def in_kernel(module, a, b):
    out = np.zeros(2, np.int64)
    module.in_kernel(a, b, out)
    return (int(out[0]) << 32) + int(out[1])


@pytest.mark.parametrize("name", PROGRAMS)
def test_agrees_with_python(name):
    reference, module = both(PROGRAMS[name])
    for a, b in itertools.product([-7, -1, 0, 1, 2, 5, 12], [-3, 0, 1, 2, 6, 13]):
        assert module.on_host(a, b) == in_kernel(module, a, b) == reference(a, b), (a, b)


EDGES = [-(2**63), -(2**32), -(2**31) - 1, -1, 0, 1, 3, 2**31, 2**47, 2**63 - 1, 2**63, 2**64 - 1]


@pytest.mark.parametrize(
    "expression",
    ["a + b", "a - b", "a * b", "a // b", "a % b", "a & b", "a | b", "a ^ b", "int(a < b)", "-a"],
)
def test_exact_or_an_error(expression):
    reference, module = both(f"return {expression}")
    for a, b in itertools.product(EDGES, EDGES):
        fails = (b == 0 and expression in ("a // b", "a % b")) or not (
            -(2**63) <= reference(a, b) < 2**64
        )
        if not fails:
            assert module.on_host(a, b) == in_kernel(module, a, b) == reference(a, b), (a, b)
            continue
        with pytest.raises(mt.LaunchError, match=r"overflow|division by zero"):
            module.on_host(a, b)
        with pytest.raises(mt.KernelFault, match=r"overflow|division by zero"):
            in_kernel(module, a, b)


@pytest.mark.parametrize("ending", ["raise ValueError('no root')", "assert False, 'no root'"])
def test_a_path_that_raises_needs_no_value(ending):
    module = mt.module(f"""
def root(a):
    for i in range(a + 1):
        if i * i == a:
            return i
    {ending}

def f(a, b):
    for i in range(b):
        if i % 7 == 6:
            found = i
            break
    else:
        {ending}
    return root(a) + found
{WRAPPERS}""")
    out = np.zeros(2, np.int64)
    module.in_kernel(49, 10, out)
    assert module.on_host(49, 10) == out[1] == 13
    for a, b in [(50, 10), (49, 3)]:
        with pytest.raises(mt.LaunchError, match="no root"):
            module.on_host(a, b)
        with pytest.raises(mt.KernelFault, match="no root"):
            module.in_kernel(a, b, out)


def test_an_accumulator_that_overflows_is_caught():
    _, module = both("for _ in range(b):\n    a *= 3\nreturn a")
    assert in_kernel(module, 1, 40) == 3**40
    with pytest.raises(mt.KernelFault, match="overflow"):
        in_kernel(module, 1, 41)


def test_a_shift_past_64_bits_is_not_silently_cut():
    _, module = both("return (a << b) - 1")
    assert in_kernel(module, 1, 64) == 2**64 - 1
    assert in_kernel(module, 0, 200) == -1
    with pytest.raises(mt.KernelFault, match="overflow"):
        in_kernel(module, 1, 65)


@pytest.mark.parametrize("count", ["b", "64", "69"])
def test_zero_may_be_shifted_by_any_count(count):
    shift = mt.module(f"def f(a, b):\n    return (a + 2**63) << {count}\n{WRAPPERS}").on_host
    for b in (64, 65, 200):
        assert shift(-(2**63), b) == 0
        with pytest.raises(mt.LaunchError, match="a shift by"):
            shift(1 - 2**63, b)


def test_a_loop_near_the_top_of_the_range_ends():
    reference, module = both("n = 0\nfor i in range(a, b, 2**62):\n    n = i\nreturn n")
    assert in_kernel(module, -(2**63), 2**64 - 1) == reference(-(2**63), 2**64 - 1)


def test_deep_nests_compile_in_reasonable_time():
    lines = []
    for depth in range(14):
        indent = "    " * depth
        lines += [f"{indent}n{depth} = 0", f"{indent}for i{depth} in range(b):"]
    lines += ["    " * 14 + f"n{depth} += a" for depth in range(14)]
    reference, module = both("\n".join([*lines, "return n0"]))
    assert in_kernel(module, 3, 2) == reference(3, 2)


def test_print_and_assert_run(capfd):
    module = mt.module("""
        @mt.kernel
        def kernel(x, n):
            print("n is", n, f"and x starts {x[0]:.2f}", x[0:2].load(), n > 1)
            assert n < 3, f"n = {n} is too many"

        @mt.jit
        def run(x, n):
            kernel(x, n).launch(grid=1)
    """)
    x = np.array([1.5, 0.25], np.float32)
    module.run(x, 2)
    assert capfd.readouterr().out.startswith("n is 2 and x starts 1.50 [1.5")
    with pytest.raises(mt.KernelFault, match="n = 3 is too many"):
        module.run(x, 3)


PARITY = """
class Parity:
    n: int

    def __eq__(self, other):
        return self.n % 2 == (other.n if isinstance(other, Parity) else other) % 2

    def __lt__(self, other):
        return self.n % 2 < other.n % 2

    def __contains__(self, item):
        return (item - self.n + 1) % 2

    def __len__(self):
        return self.n % 2

    def __iadd__(self, step):
        return Parity(self.n + step + 1)

class Switch:
    n: int

    def __bool__(self):
        return self.n > 2

def compare(a, b):
    p, q = Parity(a), Parity(b)
    p += 2
    return p == q, p != q, b == p, b != p, p < q, p > q, b in p, b not in p, not p, not Switch(a)
"""


def test_a_structs_operators_follow_pythons_rules():
    python = {"dataclass": dataclasses.dataclass(eq=False)}
    exec(PARITY.replace("class ", "@dataclass\nclass "), python)
    host = "@mt.jit\ndef f(a: int, b: int):\n    return compare(a, b)"
    compiled = mt.module(PARITY.replace("class ", "@mt.struct\nclass ") + host).f
    for a, b in itertools.product(range(5), repeat=2):
        assert compiled(a, b) == python["compare"](a, b)


def test_specialize_stages_only_the_side_that_a_call_takes():
    module = mt.module("""
import muntin as mt

@mt.jit
def kind(x: mt.Tensor):
    return "short" if mt.specialize(x.shape[0] < 4) else x.shape[0] * mt.worker_count()
""")
    assert module.kind(np.zeros(3)) == "short"
    assert module.kind(np.zeros(10)) == 2 * module.kind(np.zeros(5)) > 0
    assert module.kind(np.zeros(1)) == "short"


def refuse(n):
    raise ValueError(f"{n} is too long")


def refuse_through_another(n):
    size = refuse(n).shape[0]
    return size + 1


def in_an_arm(n):
    if n > 3:
        first, second = refuse(n)
        n = first + second
    return n


def in_an_expression(n):
    return refuse_through_another(n) + 1 if n > 3 else n


def after_a_return(n):
    if n <= 3:
        return n
    size = refuse_through_another(n) * 2
    return size


def in_the_last_arm(n):
    if n <= 3:
        return n
    else:
        size = refuse(n) + 1 if n > 9 else refuse(n) - 1
    return size


def in_a_loop(n):
    for _ in range(n - 3):
        step = len(refuse(n))
        n -= step
    return n


@pytest.mark.parametrize(
    "use", [in_an_arm, in_an_expression, after_a_return, in_the_last_arm, in_a_loop]
)
def test_the_result_of_a_call_that_always_raises_may_be_used(use):
    @mt.kernel
    def store(out, n):
        out[0] = use(n)

    @mt.jit
    def both(in_kernel: int, on_host: int):
        out = mt.empty((1,), mt.i64)
        store(out, in_kernel).launch(grid=1)
        return out, use(on_host)

    out, result = both(2, 3)
    assert (out[0], result) == (2, 3)
    with pytest.raises(mt.KernelFault, match="5 is too long"):
        both(5, 3)
    with pytest.raises(mt.LaunchError, match="6 is too long"):
        both(2, 6)
