"""Stands in for ``spconv.pytorch.utils``."""

from lanewise.compat.spconv import PointToVoxel, gather_features_by_pc_voxel_id  # noqa: F401

__all__: list[str] = []
