"""The part of ``cumm.tensorview`` that callers of spconv's voxel generators use."""

from typing import Any, SupportsIndex

import numpy as np
from numpy.typing import NDArray

from lanewise import _saving

__all__ = ["Tensor", "from_numpy"]


class Tensor(np.ndarray[Any, Any]):
    """A NumPy array that also has the methods of a cumm tensor."""

    def numpy(self) -> NDArray[Any]:
        """Return a plain array of the same memory. No later voxelization writes to it."""
        return np.asarray(self)

    numpy_view = numpy

    def cpu(self) -> "Tensor":
        return self

    def cuda(self) -> Any:
        """Copy the array to a GPU, for `Point2VoxelGPU3d`. This needs PyTorch."""
        from lanewise.compat.spconv._gpu import upload

        return upload(self)

    def __reduce_ex__(self, protocol: SupportsIndex) -> Any:
        if protocol == _saving.TORCH_PROTOCOL and _saving.can_reduce(self):
            return _saving.rebuild_view, _saving.reduce_array(self)[1]
        return super().__reduce_ex__(protocol)


def from_numpy(array: NDArray[Any]) -> Tensor:
    """Return a view of ``array``."""
    return array.view(Tensor)
