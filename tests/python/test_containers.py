"""Lists, dicts and strings at compile time cost what Python's do, and keep their history."""

import random
import re
import textwrap

import muntin as mt
import pytest


def check(body, *calls):
    """Python runs the very same source."""
    source = "def f(a: int, b: int):\n" + textwrap.indent(textwrap.dedent(body), "    ")
    reference = {}
    exec(source.replace("mt.range_constexpr", "range"), reference)
    function = mt.module("@mt.jit\n" + source).f
    for arguments in calls or [(0, 0)]:
        assert function(*arguments) == reference["f"](*arguments)


# At this size, anything quadratic is far past the limit on steps.
LINEAR = {
    "dict": """
        d = {i: i for i in range(N)}
        return sum(d[i] + (i + N // 2 in d) for i in d)
    """,
    "keys of several kinds": """
        d = {(i % 7, str(i), None, i / 2): i for i in range(N // 2)}
        return sum(d.get((i % 7, f"{i}", None, i // 2), 0) for i in range(N // 2))
    """,
    "counting": """
        d = {}
        def count(key):
            d[key] = d.get(key, 0) + 1
            return len(d)
        return sum(count(i * i % 9973) for i in range(N)) + d[1]
    """,
    "deleting": """
        d = dict.fromkeys(range(N), 1)
        for i in mt.range_constexpr(N):
            d["again"] = i
            del d["again"]
            if d and i % 5:
                d.pop(i)
        return sum(d) + len(d)
    """,
    "a table": """
        v = [1] * N
        for i in mt.range_constexpr(2, N):
            v[i] = (v[i - 1] + v[i - 2] + len(v)) % 1009
        return v[-1]
    """,
    "a stack": """
        v = list(range(N))
        for i in mt.range_constexpr(N - 1):
            v.append(v.pop() + v.pop())
        return v[0]
    """,
    "a string": """
        s = "aé" * (N // 2)
        return sum(len(s) for i in range(N) if s[i] == "é" and s[i - 1 : i] == "a")
    """,
}


@pytest.mark.parametrize("name", LINEAR)
def test_each_use_takes_constant_time(name):
    check(re.sub(r"\bN\b", "12000", LINEAR[name]))


def random_changes(draw, depth):
    """Both arms of a run-time branch must leave the same keys and lengths."""
    key, place = (lambda: draw.randrange(12)), (lambda: draw.randrange(-5, 5))
    for _ in range(draw.randrange(2, 7)):
        if depth and draw.random() < 0.3:
            yield draw.choice([f"if a > {key() - 6}:", "for _ in range(b):"])
            yield from ("    " + line for line in random_changes(draw, depth - 1))
            continue
        yield draw.choice(
            [
                f"v[{place()}] = (v[{place()}] + d[{key()}]) % 101",
                f"d[{key()}] = (v[{place()}] * 3 + a) % 101",
                f"d[{key()}.0] += len(d)",
                f"v.append(v.pop() + {key()})",
                f"v[{place()}], v[{place()}], *_ = v",
                f"d['t'] = v[{place()}]; v[0] = d.pop('t')",
                f"w = v.copy(); v[1] = 7; w[2] = w[1]; v[{place()}] = w[2]",
                f"e = d.copy(); del e[{key()}]; e['u'] = 1; d[0] = sum(e.values()) % 101",
            ]
        )


@pytest.mark.parametrize("seed", range(30))
def test_branches_and_copies_see_the_contents_of_their_time(seed):
    lines = [
        "v, d = [a + i for i in range(5)], {i: b * i for i in range(12)}",
        *random_changes(random.Random(seed), 2),
        "return (*v, *d.values())",
    ]
    check("\n".join(lines), (-9, 0), (0, 1), (3, 2), (9, 3))


def test_a_key_may_change_the_dict_that_it_is_sought_in():
    function = mt.module("""
        @mt.struct
        class Key:
            touch: mt.Constexpr
            def __eq__(self, other):
                self.touch()
                return False

        @mt.jit
        def f():
            d = {i: i for i in range(20)}
            d[Key(lambda: d and d.clear())] = 1
            return len(d)
    """).f
    assert function() == 1
