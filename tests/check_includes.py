"""Holds the C code to its layers: a folder includes only itself and the folders before it."""

import re
import sys
from collections.abc import Iterator
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
LAYERS = (
    "base",
    "runtime",
    "sym",
    "layout",
    "target",
    "syntax",
    "ir",
    "stage",
    "fuse",
    "prove",
    "lower",
    "plan",
    "codegen",
    "sim",
    "jit",
)
# These use the library through include/muntin alone.
CLIENTS = ("src/cli", "python/native", "examples", "include/muntin")
INCLUDE = re.compile(r'\s*#\s*include\s*["<]([^">]+)[">]')


def allowed_folders(path: Path) -> tuple[str, ...]:
    if any(path.is_relative_to(ROOT / client) for client in CLIENTS):
        return ("cli",) if path.is_relative_to(ROOT / "src/cli") else ()
    folder = path.relative_to(ROOT / "src").parts[0]
    if folder not in LAYERS:
        sys.exit(f"src/{folder} has no place among the layers in {Path(__file__).name}")
    return LAYERS[: LAYERS.index(folder) + 1]


def violations(path: Path) -> Iterator[str]:
    allowed = allowed_folders(path)
    for number, line in enumerate(path.read_text(encoding="utf-8").splitlines(), 1):
        if match := INCLUDE.match(line):
            folder = match[1].split("/")[0]
            if folder not in allowed and (ROOT / "src" / folder).is_dir():
                yield f"{path.relative_to(ROOT)}:{number}: this folder may not include {match[1]}"


if __name__ == "__main__":
    found = {path for folder in ("src", *CLIENTS) for path in (ROOT / folder).rglob("*")}
    files = {path for path in found if path.suffix in (".c", ".h", ".cpp")}
    sys.exit("\n".join(line for path in sorted(files) for line in violations(path)) or None)
