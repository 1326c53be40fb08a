import ast
from pathlib import Path

import quark
from quark import _native


def declared(body):
    names = {}
    for node in body:
        if isinstance(node, ast.ClassDef | ast.FunctionDef):
            names[node.name] = node
        elif isinstance(node, ast.AnnAssign):
            names[node.target.id] = node
        elif isinstance(node, ast.Assign):
            names[node.targets[0].id] = node
    return {name: node for name, node in names.items() if not name.startswith("_")}


def public(thing):
    return {name for name in vars(thing) if not name.startswith("_")}


def test_the_stub_has_the_names_of_the_extension():
    package = Path(quark.__file__).parent
    assert (package / "py.typed").exists()
    stub = declared(ast.parse((package / "_native.pyi").read_text()).body)
    assert set(stub) == public(_native)
    for name, node in stub.items():
        if isinstance(node, ast.ClassDef):
            assert set(declared(node.body)) == public(getattr(_native, name)), name
