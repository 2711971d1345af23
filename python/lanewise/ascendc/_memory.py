"""Copies arrays to the simulated device and back."""

import ctypes
from typing import Any

import numpy as np

from lanewise.ascendc import _runtime

Array = np.ndarray[Any, Any]


def _extent(array: Array) -> tuple[int, int]:
    reaches = [(n - 1) * stride for n, stride in zip(array.shape, array.strides, strict=True)]
    low = array.ctypes.data + sum(min(reach, 0) for reach in reaches)
    return low, low + sum(map(abs, reaches)) + array.itemsize


class DeviceMemory:
    """The global memory of one launch. Each array gets a dense block with guarded ends."""

    def __init__(self, kernel: str) -> None:
        self._kernel = kernel
        self._blocks: list[int] = []
        self._copies: dict[object, tuple[str, Array, Array]] = {}

    def close(self) -> None:
        self._copies.clear()
        for block in self._blocks:
            _runtime.library().lanewise_free(block)

    @property
    def named(self) -> list[tuple[int, str]]:
        return [(copy.ctypes.data, name) for name, _, copy in self._copies.values()]

    def allocate(self, name: str, size: int) -> int:
        """Return the address of a block that counts as never written."""
        block: int | None = _runtime.library().lanewise_allocate(max(size, 1))
        if block is None:
            raise MemoryError(f"{self._kernel}: cannot allocate {size} bytes for {name}")
        self._blocks.append(block)
        return block

    def put_bytes(self, name: str, data: bytes) -> int:
        block = self.allocate(name, len(data))
        ctypes.memmove(block, data, len(data))
        return block

    def put(self, name: str, array: object) -> int:
        """Copy an array in. One that is passed twice, to work in place, gets one block."""
        if not isinstance(array, np.ndarray):
            raise TypeError(f"{self._kernel}: {name} is {type(array).__name__}, expected an array")
        if array.dtype.hasobject or not array.dtype.isnative:
            raise TypeError(
                f"{self._kernel}: {name} has dtype {array.dtype}, which no kernel reads"
            )
        if array.nbytes == 0:
            return self.allocate(name, 0)
        layout = None if array.flags.c_contiguous else (array.shape, array.strides)
        key = array.ctypes.data, array.nbytes, layout
        if key not in self._copies:
            # As raw elements, NaNs compare equal and keep their bits.
            raw = np.asarray(array).view(f"V{array.itemsize}")
            block = (ctypes.c_char * array.nbytes).from_address(self.allocate(name, array.nbytes))
            copy = np.frombuffer(memoryview(block), raw.dtype).reshape(array.shape)
            copy[...] = raw
            self._copies[key] = name, raw, copy
        return int(self._copies[key][2].ctypes.data)

    def put_list(self, name: str, arrays: list[Any] | tuple[Any, ...]) -> int:
        """Copy arrays in, and describe them as ListTensorDesc expects."""
        addresses = [self.put(f"{name}[{i}]", array) for i, array in enumerate(arrays)]
        shapes = [word for x in arrays for word in (x.ndim | len(arrays) << 32, *x.shape)]
        words = [8 * (1 + len(shapes)), *shapes, *addresses]
        return self.put_bytes(name, np.array(words, np.uint64).tobytes())

    def copy_back(self) -> None:
        """Update the arrays that the kernel changed. If one cannot be, none is."""
        copies = sorted(self._copies.values(), key=lambda item: _extent(item[1]))
        changed = [raw.tobytes() != copy.tobytes() for _, raw, copy in copies]
        for i, (name, raw, _) in enumerate(copies):
            if changed[i] and not raw.flags.writeable:
                raise ValueError(f"{self._kernel}: the kernel wrote {name}, which is read-only")
            for j in range(i + 1, len(copies)):
                other_name, other, _ = copies[j]
                if _extent(other)[0] >= _extent(raw)[1]:
                    break
                if (changed[i] or changed[j]) and np.shares_memory(raw, other):
                    raise ValueError(
                        f"{self._kernel}: {name} overlaps {other_name} in part, and the kernel "
                        "wrote one of them"
                    )
        for (_, raw, copy), differs in zip(copies, changed, strict=True):
            if differs:
                raw[...] = copy
