"""The part of ``cumm.tensorview`` that callers of spconv's voxel generators use."""

from typing import Any

from numpy.typing import NDArray

from lanewise import _saving

__all__ = ["Tensor", "from_numpy"]


class Tensor(_saving.View):
    """A NumPy array that also has the methods of a cumm tensor."""

    numpy = numpy_view = _saving.View.numpy
    cpu = _saving.View.cpu

    def cuda(self) -> Any:
        """Copy the array to a GPU, for `Point2VoxelGPU3d`. This needs PyTorch."""
        from lanewise.compat.spconv._gpu import upload

        return upload(self)


_saving.view_class = Tensor


def from_numpy(array: NDArray[Any]) -> Tensor:
    """Return a view of ``array``."""
    return array.view(Tensor)
