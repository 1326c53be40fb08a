"""What only a kernel's source can tell. Without the source, these find nothing."""

from __future__ import annotations

import ast
import functools
import linecache
from collections.abc import Iterator

from quark.lang._trace import Line

_LOOPS = (ast.For, ast.While)


@functools.lru_cache(maxsize=16)
def _blocks_by_line(source: str) -> dict[int, ast.With | ast.For]:
    try:
        tree = ast.parse(source)
    except SyntaxError:
        return {}
    blocks = (each for each in ast.walk(tree) if isinstance(each, ast.With | ast.For))
    return {
        number: block
        for block in blocks
        for number in range(block.lineno, max(block.body[0].lineno, block.lineno + 1))
    }


def _block_at(line: Line) -> ast.With | ast.For | None:
    return _blocks_by_line("".join(linecache.getlines(line.file))).get(line.number)


def _exits(node: ast.AST, is_in_loop: bool) -> Iterator[ast.stmt]:
    for child in ast.iter_child_nodes(node):
        if isinstance(child, ast.Return) or (
            isinstance(child, ast.Break | ast.Continue) and not is_in_loop
        ):
            yield child
        if not isinstance(child, ast.FunctionDef):
            yield from _exits(child, is_in_loop or isinstance(child, _LOOPS))


def early_exit(line: Line) -> Line | None:
    """Of a `with`: the first `return`, `break` or `continue` that would leave it."""
    block = _block_at(line)
    found = next(_exits(block, False), None) if isinstance(block, ast.With) else None
    return Line(line.file, found.lineno) if found else None


def loop_targets(line: Line) -> set[str]:
    """The names that the `for` statements in that block bind, its own among them."""
    block = _block_at(line)
    loops = [each for each in ast.walk(block) if isinstance(each, ast.For)] if block else []
    return {
        name.id for loop in loops for name in ast.walk(loop.target) if isinstance(name, ast.Name)
    }
