"""The stubs that editors read, and the manual, each have every public name."""

import ast
import re
import shutil
import subprocess
import sys
from pathlib import Path

import muntin as mt
import pytest

ROOT = Path(__file__).resolve().parents[2]
PACKAGE = Path(mt.__file__).parent
PUBLIC = {name for name in dir(mt) if not name.startswith("_")}
NAMESPACES = ("amd", "nvidia", "target", "unsafe")


def names_in(body):
    for node in body:
        if isinstance(node, ast.ImportFrom):
            yield from (each.asname for each in node.names)
        elif isinstance(node, ast.Assign):
            yield node.targets[0].id
        elif isinstance(node, ast.AnnAssign):
            yield node.target.id
        elif hasattr(node, "name"):
            yield node.name


@pytest.fixture(scope="module")
def stub():
    return ast.parse((PACKAGE / "__init__.pyi").read_text(encoding="utf-8")).body


@pytest.fixture(scope="module")
def members(stub):
    classes = {node.name: node.body for node in stub if isinstance(node, ast.ClassDef)}
    return {name: set(names_in(classes[f"_{name}"])) for name in NAMESPACES}


def text_of(*patterns):
    paths = (path for pattern in patterns for path in ROOT.glob(pattern))
    return "\n".join(path.read_text(encoding="utf-8") for path in paths)


def test_the_stubs_have_the_names_of_the_package_and_the_compiler(stub):
    assert {name for name in names_in(stub) if not name.startswith("_")} == PUBLIC


def test_the_stubs_have_the_members_that_kernels_use(members):
    text = text_of("docs/*.md", "examples/*.py", "lib/ops/**/*.py")
    used = re.findall(rf"\bmt\.({'|'.join(NAMESPACES)})\.(\w+)", text)
    assert {(space, name) for space, name in used if name not in members[space]} == set()


def test_every_public_name_is_documented(members):
    code = " ".join(re.findall(r"```.*?```|`[^`\n]+`", text_of("docs/*.md"), re.DOTALL))
    operations = {name for name, value in vars(mt.ops).items() if callable(value)}
    methods = {name for name in dir(mt.Function) if not name.startswith("_")}
    assert (
        PUBLIC.union(operations, methods, *members.values()) - set(re.findall(r"\w+", code))
        == set()
    )


def test_every_function_of_the_c_api_is_documented():
    declared = re.findall(r"MUNTIN_API [^(]*?(muntin_\w+)\(", text_of("include/muntin/*.h"))
    assert declared and set(declared) - set(re.findall(r"\w+", text_of("docs/*.md"))) == set()


def test_an_editor_completes_names_members_and_parameters():
    jedi = pytest.importorskip("jedi")
    project = jedi.Project(PACKAGE.parent, sys_path=[str(PACKAGE.parent)])

    def script(text):
        source = f"import muntin as mt\ndef f(x: mt.Tensor):\n    {text}"
        return jedi.Script(source, project=project, environment=jedi.InterpreterEnvironment())

    def completions(text):
        return {each.name for each in script(text).complete()}

    assert completions("mt.") >= PUBLIC
    assert completions("mt.block_idx.") >= {"x", "y", "z"}
    assert completions("x.") >= {"load", "store", "shape"}
    assert "get_slice" in completions("mt.make_tiled_mma(atom).")
    assert "cp_async_wait_group" in completions("mt.nvidia.")
    (signature,) = script("mt.local_tile(").get_signatures()
    assert [each.name for each in signature.params] == ["input", "tiler", "coord", "proj"]


def test_mypy_passes_the_readme_and_finds_a_misspelt_name(tmp_path):
    pytest.importorskip("mypy")
    shutil.copytree(PACKAGE, tmp_path / "muntin", ignore=shutil.ignore_patterns("*.so"))
    kernel = re.search(r"```python\n(.*?)\nif __name__", text_of("README.md"), re.DOTALL)[1]
    (tmp_path / "user.py").write_text(f"{kernel}\nmt.epx(1)\n", encoding="utf-8")
    command = [sys.executable, "-m", "mypy", "--no-site-packages", "--ignore-missing-imports"]
    done = subprocess.run(
        [*command, "user.py"], cwd=tmp_path, capture_output=True, text=True, check=False
    )
    errors = re.findall(r"^(?:user\.py|muntin/__init__\.pyi).*", done.stdout, re.MULTILINE)
    assert len(errors) == 1 and '"epx"' in errors[0], done.stdout
