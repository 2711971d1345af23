"""The voxelizer, and the types of its results."""

import functools
from collections.abc import Iterable, Sequence
from typing import Any, Literal, NamedTuple, SupportsFloat, SupportsIndex, TypeAlias

from lanewise import _core
from lanewise._arguments import floats, whole_number
from lanewise._types import Tensor

Points: TypeAlias = Tensor | Sequence[Tensor]
Order: TypeAlias = Literal["first_seen", "sorted"]
Strategy: TypeAlias = Literal["auto", "grid", "hash", "sort"]

_SETTINGS = ("voxel_size", "point_range", "max_points", "max_voxels", "order", "strategy")


class Voxels(NamedTuple):
    """``voxels`` [M, max_points, C], int32 ``coors`` [M, 3] as z, y, x, and ``num_points`` [M]."""

    voxels: Any
    coors: Any
    num_points: Any


class VoxelsWithIds(NamedTuple):
    """The fields of `Voxels`, and int64 ``voxel_ids`` [N]."""

    voxels: Any
    coors: Any
    num_points: Any
    voxel_ids: Any


class VoxelFeatures(NamedTuple):
    """Each voxel's ``features``, and ``coors`` and ``num_points`` as in `Voxels`."""

    features: Any
    coors: Any
    num_points: Any


class VoxelStatistics(NamedTuple):
    """Where the points went. ``points`` is the sum of the five counts after it."""

    points: int
    kept: int
    not_finite: int
    out_of_range: int
    lost_to_max_points: int
    lost_to_max_voxels: int
    voxels: int


def _layout(
    legacy: bool = False, with_distance: bool = False, with_z_offset: bool = True
) -> tuple[bool, ...]:
    return bool(legacy), bool(with_distance), bool(with_z_offset)


def _setting(name: str, value: Any, count: int) -> tuple[float, ...]:
    """Return a setting as floats, unless pillar features would then lose a derivative by it."""
    for part in value if isinstance(value, list | tuple) else [value]:
        if hasattr(part, "requires_grad"):
            try:
                _core.describe_tensor("Voxelizer", name, part if part.is_cpu else part.cpu(), False)
            except (RuntimeError, TypeError) as error:  # torch.func's wrappers give the latter.
                raise RuntimeError(
                    f"Voxelizer: {name} needs a derivative or is being traced, but a setting is a"
                    " constant; detach it, or pass numbers"
                ) from error
    return floats("Voxelizer", name, value, count)


class Voxelizer:
    """Groups points by the cell ``floor((p - min) / size)``, bit for bit as spconv and mmcv do.

    The arithmetic is in float32, unless the points are float64 or the range reaches more than
    65,536 cells from the origin. In such a range, a dtype whose values are all further apart than
    the cells is refused.

    Every method takes ``points``: an [N, C] float tensor with x, y, z first, or a list of them. For
    a list the results are concatenated, ``coors`` become (b, z, y, x), and ``max_voxels`` applies
    to each cloud. A voxelizer holds only its settings: share it among threads or pickle it freely.

    Args:
        voxel_size: The edges of a cell: x, y, z.
        point_range: The three minima, then the three maxima.
        max_points: Each voxel keeps its first points, up to this many.
        max_voxels: Once this many voxels exist, points that would open another are dropped.
        order: ``"first_seen"`` numbers voxels by their first point; ``"sorted"`` gives the same
            voxels in ascending (z, y, x).
        strategy: How points find their voxel. It never changes a result.
    """

    def __init__(
        self,
        *,
        voxel_size: Iterable[SupportsFloat],
        point_range: Iterable[SupportsFloat],
        max_points: SupportsIndex,
        max_voxels: SupportsIndex | None = None,
        order: Order = "first_seen",
        strategy: Strategy = "auto",
    ) -> None:
        self._settings = (
            _setting("voxel_size", voxel_size, 3),
            _setting("point_range", point_range, 6),
            whole_number("Voxelizer", "max_points", max_points),
            None if max_voxels is None else whole_number("Voxelizer", "max_voxels", max_voxels),
            order,
            strategy,
        )
        self._core = _core.Voxelizer(*self._settings)
        self._needs_float64 = self._core.needs_float64()

    @classmethod
    def preset(cls, name: str, **overrides: Any) -> "Voxelizer":
        """Return the voxelizer of a well-known detector. Keywords replace its settings."""
        if not isinstance(name, str):
            raise TypeError(f"Voxelizer: the preset is {name!r}, expected one of {cls.presets()}")
        return cls(**dict(zip(_SETTINGS, _core.voxel_preset(name), strict=False)) | overrides)

    @staticmethod
    def presets() -> list[str]:
        """Return the names that `preset` knows."""
        return _core.voxel_presets()

    @property
    def voxel_size(self) -> tuple[float, ...]:
        return self._settings[0]

    @property
    def point_range(self) -> tuple[float, ...]:
        return self._settings[1]

    @property
    def max_points(self) -> int:
        return self._settings[2]

    @property
    def max_voxels(self) -> int | None:
        return self._settings[3]

    @property
    def order(self) -> Order:
        return self._settings[4]

    @property
    def strategy(self) -> Strategy:
        return self._settings[5]

    @property
    def grid_size(self) -> tuple[int, ...]:
        """Cells along x, y and z: ``round((max - min) / size)``, for float32 points."""
        return tuple(self._core.grid_size(None))

    def grid_size_for(self, points: Points) -> tuple[int, ...]:
        """Return the grid that these points are put in.

        For float64 points it is computed in float64, and can differ from `grid_size`.
        """
        return tuple(self._core.grid_size(points))

    def _grid_of_float32(self) -> tuple[Sequence[float], Sequence[float]]:
        """Return a voxel size and a range that give float64 points the grid of float32 points."""
        return self._settings[:2] if self._needs_float64 else self._core.grid_of_float32()

    def _products(
        self, op: str, points: Points, *names: str, layout: tuple[bool, ...] = _layout()
    ) -> tuple[Any, ...]:
        """Return the named products from one grouping.

        If any product has a row for each voxel, the names must include "coors".
        """
        return self._core.products(op, points, names, layout)

    def __call__(self, points: Points) -> Voxels:
        """Return the zero-padded voxels, their coordinates and their point counts."""
        return Voxels(*self._products("voxelize", points, *Voxels._fields))

    def with_ids(self, points: Points) -> VoxelsWithIds:
        """Return the voxels and `voxel_ids`, from one grouping."""
        return VoxelsWithIds(*self._products("Voxelizer.with_ids", points, *VoxelsWithIds._fields))

    def voxel_ids(self, points: Points) -> Any:
        """Return int64 [N]: the row of each point's voxel, or -1 if it has none.

        A point that did not fit into a full voxel has that voxel's row.
        """
        return self._products("Voxelizer.voxel_ids", points, "voxel_ids")[0]

    def dynamic(self, points: Points) -> Any:
        """Return int32 [N, 3]: each point's z, y, x, or -1, -1, -1. No limit applies."""
        return self._products("Voxelizer.dynamic", points, "cells")[0]

    def mean(self, points: Points) -> VoxelFeatures:
        """Return features [M, C]: the sum of each voxel's kept points over their count."""
        return VoxelFeatures(
            *self._products("Voxelizer.mean", points, "means", "coors", "num_points")
        )

    def pillars(
        self,
        points: Points,
        *,
        legacy: bool = False,
        with_distance: bool = False,
        with_z_offset: bool = True,
    ) -> VoxelFeatures:
        """Return PointPillars' features [M, max_points, C + 6], with zeros for padding.

        A row is the raw columns, x, y, z less the mean of the voxel's kept points, and x, y, z less
        the cell's centre.

        Args:
            legacy: The offsets from the centre also replace those raw columns, as in
                mmdetection3d's legacy layout.
            with_distance: Appends the Euclidean length of the first three columns.
            with_z_offset: Without it, only x and y have an offset from the centre, as in Autoware
                and in mmdetection3d before 1.0.
        """
        layout = _layout(legacy, with_distance, with_z_offset)
        names = "pillars", "coors", "num_points"
        return VoxelFeatures(*self._products("Voxelizer.pillars", points, *names, layout=layout))

    def statistics(self, points: Points) -> VoxelStatistics:
        """Count the points that are kept and those that are lost, by cause."""
        return VoxelStatistics(*self._products("Voxelizer.statistics", points, "statistics")[0])

    def into(
        self,
        points: Points,
        *,
        coors: Tensor,
        num_points: Tensor | None = None,
        voxels: Tensor | None = None,
        means: Tensor | None = None,
        pillars: Tensor | None = None,
        voxel_ids: Tensor | None = None,
        count: Tensor | None = None,
        legacy: bool = False,
        with_distance: bool = False,
        with_z_offset: bool = True,
    ) -> Any:
        """Fill the given buffers from one grouping, and return the number of voxels as int32 [1].

        Buffers are contiguous, and have the shapes of the other methods' results, with the R rows
        of ``coors`` in place of M. Once R voxels exist in all, points that would open another are
        dropped. Unused rows get coordinates of -1, and zeros elsewhere. Nothing is written if an
        argument is refused.

        Args:
            voxels, means, pillars: In the points' dtype, or in float16 for float32 points.
            voxel_ids: int64 [N] or longer. The rest is set to -1.
            count: Receives the number of voxels and is returned.
            legacy, with_distance, with_z_offset: The layout of ``pillars``, as in `pillars`.
        """
        buffers = coors, num_points, voxels, means, pillars, voxel_ids, count, None
        return self._core.into(points, buffers, _layout(legacy, with_distance, with_z_offset))

    def _keywords(self) -> dict[str, Any]:
        return dict(zip(_SETTINGS, self._settings, strict=True))

    def __reduce__(self) -> tuple[Any, ...]:
        return functools.partial(type(self), **self._keywords()), ()

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Voxelizer) and self._settings == other._settings

    def __hash__(self) -> int:
        return hash(self._settings)

    def __repr__(self) -> str:
        keywords = ", ".join(f"{name}={value!r}" for name, value in self._keywords().items())
        return f"Voxelizer({keywords})"


# Pickles name the class by this path, so they outlive any move of this file.
Voxelizer.__module__ = "lanewise"


def voxelize(
    points: Points,
    *,
    voxel_size: Iterable[SupportsFloat],
    point_range: Iterable[SupportsFloat],
    max_points: SupportsIndex,
    max_voxels: SupportsIndex | None = None,
    order: Order = "first_seen",
    strategy: Strategy = "auto",
) -> Voxels:
    """Voxelize once. `Voxelizer` explains the arguments."""
    return Voxelizer(
        voxel_size=voxel_size,
        point_range=point_range,
        max_points=max_points,
        max_voxels=max_voxels,
        order=order,
        strategy=strategy,
    )(points)
