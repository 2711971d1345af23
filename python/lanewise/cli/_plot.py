"""The pictures of a cloud's voxels: the occupancy from above, and how full the voxels are."""

import warnings
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from lanewise import Cloud, Voxelizer, VoxelStatistics
from lanewise.cli._console import UsageError
from lanewise.io.fields import Array, Fields
from lanewise.io.files import atomic_write
from lanewise.io.formats import converted
from lanewise.io.messages import need, printable

PRODUCTS = ("statistics", "coors", "voxel_ids")  # what the picture needs of the grouping
_SUFFIXES = (".png", ".svg", ".pdf", ".jpg", ".jpeg")
# The map is drawn with more pixels a side than this, so resampling drops none of its cells.
_MAX_PIXELS = 520
_MAX_BARS = 100
_MAX_DOTS = 50_000
_KEPT, _LOST = "#33638d", "#d95f02"


def check_picture(path: Path) -> None:
    """Fail before the work if the picture could not be drawn after it."""
    if path.suffix.lower() not in _SUFFIXES:
        raise UsageError(f"--plot takes a file ending in {', '.join(_SUFFIXES)}, got {path}")
    need("matplotlib", "plot", "--plot")


def write_picture(path: Path, points: Array, voxelizer: Voxelizer, title: str) -> None:
    """Write the picture of `lanewise voxelize --plot` for points in memory, as the demo does."""
    check_picture(path)
    save_figure(path, draw(points, voxelizer, title))


def save_figure(path: Path, figure: Any) -> None:
    with atomic_write(path) as file, warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")  # A file's name may need one.
        figure.savefig(file, format=path.suffix[1:].lower(), dpi=110, bbox_inches="tight")


def draw(
    points: Array, voxelizer: Voxelizer, title: str, products: dict[str, Any] | None = None
) -> Any:
    """Return a matplotlib figure with the map and the histogram as its first two axes."""
    if products is None:
        products = dict(zip(PRODUCTS, voxelizer._products("plot", points, *PRODUCTS), strict=True))
    statistics = VoxelStatistics(*products["statistics"])
    kept = f"{statistics.kept:,} of {statistics.points:,} points kept"
    figure, above, histogram = _frame(f"{title}: {kept} in {statistics.voxels:,} voxels")
    if statistics.voxels:
        ids, coors = products["voxel_ids"], products["coors"]
        counts = np.bincount(ids[ids >= 0])  # This includes the points over the limit.
        shape, corner = voxelizer.grid_size_for(points)[:2], voxelizer.point_range[:2]
        _draw_occupancy(above, coors[:, [2, 1]], counts, shape, corner, voxelizer.voxel_size)
        limit = voxelizer.max_points
        labels = "keep every point", "lose points", f"max_points = {limit}"
        _draw_histogram(histogram, counts, limit, 3 * limit, (_KEPT, _LOST), labels)
    else:
        _draw_extent(above, points, voxelizer)
        _say_no_voxels(histogram)
    return figure


def draw_downsampled(
    cloud: Cloud, counts: Array, voxel_size: Sequence[float], min_points: int, title: str
) -> Any:
    """Draw the result, and the number of points in each voxel before `min_points` was applied."""
    figure, above, histogram = _frame(title)
    if len(cloud):  # PLY's colours are bytes named red, green and blue.
        fields = converted(replace(cloud, format=None), "ply", bool).fields
        _draw_points(above, fields, max(voxel_size[:2]))
    else:
        above.set_title("No voxel is left")
    if len(counts):
        most = max(3 * min_points, int(np.percentile(counts, 99)))
        labels = "are dropped", "give a point", f"min_points = {min_points}"
        _draw_histogram(histogram, counts, min_points - 1, most, (_LOST, _KEPT), labels)
    else:
        _say_no_voxels(histogram)
    return figure


def _draw_points(axes: Any, fields: Fields, edge: float) -> None:
    """Show the highest point of each pixel. The view leaves out points far from all the rest."""
    xyz = np.array([fields[axis] for axis in "xyz"], np.float64)
    outer = 0 if xyz.shape[1] < 4 else 1 + xyz.shape[1] * 3 // 100
    low, high = np.partition(xyz, [outer, ~outer], axis=1)[:, [outer, ~outer]].T
    reach = 3 * max(*(high - low)[:2], 3 * edge)
    near = (np.abs(xyz.T - (low + high) / 2)[:, :2] <= reach).all(axis=1)
    near |= not near.any()
    rows = np.flatnonzero(near)[np.argsort(xyz[2, near])]
    corner = xyz[:2, rows].min(axis=1, keepdims=True)
    pixel = max(edge, (xyz[:2, rows] - corner).max() / (_MAX_PIXELS - 1))
    x, y = np.rint((xyz[:2, rows] - corner) / pixel).astype(np.int64)
    rgb = np.array([fields[c][rows] for c in ("red", "green", "blue") if c in fields])
    coloured = rgb.shape == (3, len(rows)) and rgb.dtype == np.uint8 and rgb.any()
    size = y.max() + 1, x.max() + 1
    image = np.zeros((*size, 4)) if coloured else np.full(size, np.nan)
    image[y, x] = np.column_stack([rgb.T / 255, np.ones(len(rows))]) if coloured else xyz[2, rows]
    (x0, y0), (ny, nx) = corner[:, 0] - pixel / 2, image.shape[:2]
    extent = x0, x0 + nx * pixel, y0, y0 + ny * pixel
    shown = axes.imshow(image, origin="lower", extent=extent, interpolation="nearest")
    if not coloured:
        shown.set_clim(low[2], high[2])
        axes.figure.colorbar(shown, ax=axes, label="z", shrink=0.8, extend="both")
    far = xyz.shape[1] - len(rows)
    axes.set_title("The result from above" + f", without {far:,} far away" * bool(far))
    axes.ticklabel_format(style="plain", useOffset=False)
    axes.locator_params(axis="x", nbins=5)


def _frame(title: str) -> tuple[Any, Any, Any]:
    from matplotlib.figure import Figure

    figure = Figure(figsize=(12, 6.4), layout="constrained")
    above, histogram = figure.subplots(1, 2, width_ratios=(3, 2))
    # XML forbids control characters, and a file's name need not even be valid text.
    figure.suptitle(printable(title), parse_math=False)
    above.set(xlabel="x", ylabel="y")
    histogram.set(title="Points per voxel, before the limit", xlabel="points", ylabel="voxels")
    return figure, above, histogram


def _say_no_voxels(axes: Any) -> None:
    axes.text(0.5, 0.5, "no voxels", ha="center", transform=axes.transAxes)
    axes.set(xticks=[], yticks=[])


def _draw_occupancy(
    axes: Any, cells: Array, counts: Array, shape: Any, corner: Any, voxel_size: Sequence[float]
) -> None:
    """Draw `cells`, which are x and y in a grid of this shape whose least corner is `corner`."""
    from matplotlib.colors import LogNorm

    (nx, ny), (x0, y0) = shape, corner
    merge = -(-max(nx, ny) // _MAX_PIXELS)
    image = np.zeros((-(-ny // merge), -(-nx // merge)))
    np.add.at(image, (cells[:, 1] // merge, cells[:, 0] // merge), counts)
    dx, dy = (merge * edge for edge in voxel_size[:2])
    shown = axes.imshow(
        np.ma.masked_equal(image, 0),
        origin="lower",
        extent=(x0, x0 + image.shape[1] * dx, y0, y0 + image.shape[0] * dy),
        norm=LogNorm(1, max(10, image.max())),
        interpolation="nearest",
    )
    axes.set_title("Occupancy from above")
    axes.ticklabel_format(style="plain", useOffset=False)
    label = f"points in {dx:g} \N{MULTIPLICATION SIGN} {dy:g}"
    axes.figure.colorbar(shown, ax=axes, label=label, shrink=0.8, format="%g")


def _draw_histogram(
    axes: Any, counts: Array, limit: int, most: int, colours: Sequence[str], labels: Sequence[str]
) -> None:
    """Draw bars up to about `most` points, with an edge just above `limit`.

    The last bar takes the rest. The labels are for the voxels on each side, and for that edge.
    """
    from matplotlib.ticker import MaxNLocator

    width = -(-most // _MAX_BARS)
    steps = np.arange(-((limit + width - 1) // width), (most - limit) // width + 1)
    edges = limit + 0.5 + width * steps
    heights, _ = np.histogram(np.minimum(counts.astype(np.int64), int(edges[-1])), edges)
    for over, colour, label in zip((False, True), colours, labels, strict=False):
        if (chosen := (edges[:-1] > limit) == over).any():
            label = f"{((counts > limit) == over).sum():,} voxels {label}"
            left = edges[:-1][chosen]
            axes.bar(left, heights[chosen], width, align="edge", color=colour, label=label)
    if limit:
        axes.axvline(limit + 0.5, color="black", linestyle="--", label=labels[2])
    if counts.max() > edges[-1]:
        axes.set_xlabel(f"points (the last bar holds all up to {counts.max():,})")
    axes.set(yscale="log", ylim=(0.7, 2 * heights.max() ** 1.15))  # The legend needs room.
    axes.yaxis.set_major_formatter("{x:,.0f}")
    axes.tick_params(axis="y", which="minor", labelleft=False)
    axes.xaxis.set_major_locator(MaxNLocator(integer=True))
    axes.legend(loc="upper right", framealpha=1)


def _draw_extent(axes: Any, points: Array, voxelizer: Voxelizer) -> None:
    """With nothing in range, show where the cloud is instead."""
    finite = points[np.isfinite(points[:, :3]).all(axis=1), :3].astype(np.float64)
    if not len(finite):
        axes.set_title("There are no finite points")
        return
    x0, y0, z0, x1, y1, z1 = voxelizer.point_range
    low, high = finite.min(axis=0), finite.max(axis=0)
    dots = finite[:: -(-len(finite) // _MAX_DOTS)]
    label = f"cloud, z {low[2]:g} to {high[2]:g}"
    axes.plot(dots[:, 0], dots[:, 1], ".", markersize=3, color=_KEPT, label=label, rasterized=True)
    label = f"range: x {x0:.10g} to {x1:.10g}, y {y0:.10g} to {y1:.10g}, z {z0:g} to {z1:g}"
    axes.plot([x0, x1, x1, x0, x0], [y0, y0, y1, y1, y0], color=_LOST, label=label)
    # The view stays on the cloud, since the range may be thousands of kilometres away.
    margin = max(1.0, 0.1 * (high - low)[:2].max())
    axes.set(xlim=(low[0] - margin, high[0] + margin), ylim=(low[1] - margin, high[1] + margin))
    axes.set(title="Every point is out of range", aspect="equal")
    axes.ticklabel_format(style="plain", useOffset=False)
    axes.locator_params(axis="x", nbins=5)
    axes.legend(loc="upper center", bbox_to_anchor=(0.5, -0.1))
