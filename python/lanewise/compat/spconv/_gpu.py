"""Stand-ins for ``spconv.utils.Point2VoxelGPU3d`` and for cumm's tensors on a GPU.

PyTorch provides the device memory. It is imported on first use.
"""

import contextlib
import sys
from collections.abc import Sequence
from types import SimpleNamespace
from typing import Any

import numpy as np

from lanewise.compat.spconv import tensorview


class DeviceTensor:
    """A PyTorch tensor with the methods of a cumm tensor. ``torch.from_dlpack`` unwraps it.

    It must be made while the stream that writes the tensor is PyTorch's current one.
    """

    _written: Any = None  # This event outlives the stream, which the caller may destroy.

    def __init__(self, tensor: Any) -> None:
        self._tensor = tensor
        if tensor.is_cuda:
            self._written = self._current_stream().record_event()

    def _current_stream(self) -> Any:
        return sys.modules["torch"].cuda.current_stream(self._tensor.device)

    def _ready(self) -> Any:
        """Return the tensor, for work on PyTorch's current stream."""
        if self._written is not None:
            stream = self._current_stream()
            stream.wait_event(self._written)
            self._tensor.record_stream(stream)  # The memory is not reused before that work ends.
        return self._tensor

    def __reduce__(self) -> tuple[Any, ...]:
        return DeviceTensor, (self._ready(),)  # An event cannot be pickled.

    @property
    def shape(self) -> list[int]:
        return list(self._tensor.shape)

    def dim(self, axis: int) -> int:
        return self.shape[axis]

    def cuda(self) -> "DeviceTensor":
        return self

    def cpu(self) -> tensorview.Tensor:
        return tensorview.from_numpy(self._ready().cpu().numpy())

    def __dlpack__(self, **options: Any) -> Any:
        # PyTorch makes the consumer's stream wait for the current one.
        return self._ready().__dlpack__(**options)

    def __dlpack_device__(self) -> Any:
        return self._tensor.__dlpack_device__()


def upload(array: Any) -> DeviceTensor:
    """Copy a NumPy array to PyTorch's current GPU."""
    import torch

    return DeviceTensor(torch.tensor(np.ascontiguousarray(array)).cuda())


def array_interface(tensor: Any) -> dict[str, Any]:
    """Describe the memory of a real cumm tensor, as NumPy's and CUDA's array interfaces do."""
    dtype = sys.modules["cumm.tensorview"].TENSOR_TO_NPDTYPE_MAP[tensor.dtype]
    return {
        "version": 3,
        "shape": tuple(tensor.shape),
        "typestr": dtype.str,
        "strides": tuple(stride * dtype.itemsize for stride in tensor.stride),
        "data": (tensor.byte_pointer(), False),
    }


def _as_torch(points: Any) -> Any:
    import torch

    if isinstance(points, torch.Tensor):
        return points
    if hasattr(points, "byte_pointer") and points.device != -1:  # cumm calls the CPU device -1.
        memory = SimpleNamespace(__cuda_array_interface__=array_interface(points), owner=points)
        return torch.as_tensor(memory)
    if not isinstance(points, DeviceTensor):
        points = upload(points.numpy_view() if hasattr(points, "numpy_view") else points)
    return points._ready()


class Point2VoxelGPU3d:
    """Stands in for ``spconv.utils.Point2VoxelGPU3d``, with the results of the CPU's generator.

    It takes cumm's tensors, PyTorch tensors, which stay on their device, and NumPy arrays. Each
    result has ``cpu().numpy()``, and no later call overwrites it.
    """

    def __init__(
        self,
        vsize_xyz: Sequence[float],
        coors_range_xyz: Sequence[float],
        num_point_features: int,
        max_num_voxels: int,
        max_num_points_per_voxel: int,
    ) -> None:
        from lanewise.compat.spconv import PointToVoxel  # That module imports this one.

        self._generator = PointToVoxel(
            vsize_xyz, coors_range_xyz, num_point_features, max_num_voxels, max_num_points_per_voxel
        )

    @property
    def grid_size(self) -> list[int]:
        """The number of cells along z, y and x."""
        return self._generator.grid_size

    def point_to_voxel_hash(
        self, points: Any, clear_voxels: bool = True, empty_mean: bool = False, stream_int: int = 0
    ) -> tuple[DeviceTensor, ...]:
        """Return voxels, indices and counts. ``empty_mean`` pads each voxel with its mean.

        The work is queued on the CUDA stream whose address is ``stream_int``, or for 0 on PyTorch's
        current stream.
        """
        import torch

        with contextlib.ExitStack() as scope:
            if stream_int:
                scope.enter_context(torch.cuda.stream(torch.cuda.ExternalStream(stream_int)))
            results = self._generator(_as_torch(points), clear_voxels, empty_mean)
            return tuple(map(DeviceTensor, results))
