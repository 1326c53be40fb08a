"""The ops whose functions come from their signatures in C++."""

from collections.abc import Mapping
from typing import Any

from torch import Tensor

from quark.functional._derived import DERIVED_OPS, FUNCTIONS, DerivedOp
from quark.torch._bridge import op
from quark.torch._visit import TYPES


def _register(derived: DerivedOp) -> Any:
    def fake(given: Mapping[str, Any]) -> Any:
        first, shapes = given[derived.inputs[0].name], derived.shapes(given)
        results = tuple(
            first.new_empty(shapes[each.name], dtype=TYPES[each.dtype] if each.dtype else None)
            for each in derived.results
        )
        return results[0] if len(results) == 1 else results

    return op(FUNCTIONS[derived.name])(derived.function(derived.signature(Tensor, False), fake))


OPS = {each.name: _register(each) for each in DERIVED_OPS}
