"""The memory bandwidth that the demo and the benchmarks measure operators against."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from bench import _loops

Operand: TypeAlias = NDArray[Any] | list[NDArray[Any]]


def _as_bytes(operand: Operand) -> list[NDArray[np.uint8]]:
    arrays = operand if isinstance(operand, list) else [operand]
    return [array.reshape(-1).view(np.uint8) for array in arrays]


def bandwidth_loops(
    reads: Sequence[Operand], writes: Sequence[Operand]
) -> dict[str, Callable[[], None]]:
    """Return plain loops that move these bytes. The fastest shows the memory bandwidth.

    Each operand is a contiguous array or a list of them. Those read have one size, and those
    written have one size that is no larger. ``writes[k]`` receives bytes of ``reads[k]``, so an
    operand that is updated in place keeps its values if it has the same index in both.
    """
    sources, targets = [_as_bytes(x) for x in reads], [_as_bytes(x) for x in writes]
    loop = _loops.MemoryLoop(sources, targets)
    loops: dict[str, Callable[[], None]] = {
        "plain stores": partial(loop.run, False, False),
        "plain stores, prefetch": partial(loop.run, False, True),
        "streaming stores": partial(loop.run, True, False),
        "streaming stores, prefetch": partial(loop.run, True, True),
    }
    is_copy = len(reads) == 1 and sources[0][0].size == targets[0][0].size
    if is_copy and reads[0] is not writes[0]:
        loops["memcpy"] = loop.copy
    return loops


def read_and_fill(
    inputs: Sequence[NDArray[Any]], results: Sequence[NDArray[Any]]
) -> dict[str, Callable[[], None]]:
    """Return plain loops that read the inputs, and then overwrite the results, of any sizes."""
    loop = _loops.ReadAndFill(_as_bytes(list(inputs)), _as_bytes(list(results)))
    methods = "plain stores", "streaming stores", "memset"
    return {name: partial(loop.run, method) for method, name in enumerate(methods)}
