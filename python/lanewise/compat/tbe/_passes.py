"""Runs a script's graph as fused element-wise passes, with the other operations between them."""

from collections.abc import Mapping
from typing import Any

import numpy as np

import lanewise as lw
from lanewise._fuse.kernel import FixedKernel
from lanewise.compat.tbe._graph import Tensor, ancestors, element_shape


class Pass:
    """One fused formula.

    It computes outputs of the same shape from placeholders and the results of stages.
    """

    def __init__(self, name: str, outputs: list[Tensor], one_bit: bool = False) -> None:
        self.outputs = outputs
        self._one_bit = one_bit
        self._nodes = ancestors(outputs, past_stages=False)
        self._inputs = [node for node in self._nodes if node._compute is None or node._staged]
        # This extra input makes the others broadcast to the outputs' shape. It takes no memory, and
        # is never read.
        self._frame = np.broadcast_to(np.False_, element_shape(outputs[0]))
        self._kernel = FixedKernel(self._formula)
        self._kernel._name = name
        self._kernel._names = ["the output's shape", *(x.name for x in self._inputs)]

    def run(self, arrays: Mapping[Tensor, Any], out: list[Any]) -> None:
        self._kernel(self._frame, *(arrays[x] for x in self._inputs), out=out)

    def _formula(self, frame: Any, *inputs: Any) -> list[Any]:
        values: dict[Tensor, Any] = {
            node: lw.cast(x, "uint8") if node.dtype == "uint8" and not node._packed else x
            for node, x in zip(self._inputs, inputs, strict=True)
        }
        for node in self._nodes:
            if node._compute is not None and not node._staged:
                operands = [values[x] if isinstance(x, Tensor) else x for x in node._operands]
                values[node] = node._compute(*operands)
        return [
            lw.pack_bits(values[x]) if self._one_bit and x.dtype == "bool" else values[x]
            for x in self.outputs
        ]


class Stage:
    """Computes a tensor that is not element-wise, such as a sum, from copies of its operands."""

    def __init__(self, name: str, tensor: Tensor) -> None:
        self._tensor = tensor
        self._passes = [Pass(name, [x]) for x in tensor._operands if isinstance(x, Tensor)]

    def run(self, given: Mapping[Tensor, Any], staged: dict[Tensor, Any]) -> None:
        arrays = []
        for one_pass in self._passes:
            (operand,) = one_pass.outputs
            arrays.append(np.empty(operand.shape, operand.dtype))
            one_pass.run({**given, **staged}, arrays[-1:])
        assert self._tensor._compute is not None
        staged[self._tensor] = np.asarray(self._tensor._compute(*arrays))
