"""Stands in for ``spconv.utils``.

It lacks the generators of spconv 1, since programs tell the versions apart by importing them.
"""

from lanewise.compat.spconv import Point2VoxelCPU3d, Point2VoxelGPU3d  # noqa: F401

__all__: list[str] = []
