"""Every row. To add some, write a module with a `rows` function, and list it here."""

from collections.abc import Iterator
from typing import Any

from bench.harness import Row
from bench.rows import (
    alternation,
    attention,
    blocks,
    cache,
    calls,
    compilation,
    embedding,
    fusion,
    generation,
    gpt2,
    layout,
    matmul,
    products,
    selection,
    softmax,
)
from bench.workspace import Workspace

MODULES = (
    softmax,
    fusion,
    matmul,
    products,
    attention,
    selection,
    embedding,
    blocks,
    compilation,
    cache,
    calls,
    alternation,
    layout,
    gpt2,
    generation,
)


def all_rows(workspace: Workspace) -> Iterator[Row[Any]]:
    for module in MODULES:
        yield from module.rows(workspace)
