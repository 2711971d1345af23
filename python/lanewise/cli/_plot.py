"""The picture of a voxelized cloud: its occupancy from above, and how full its voxels are."""

from __future__ import annotations

import warnings
from pathlib import Path
from typing import Any

import numpy as np

from lanewise import Voxelizer, VoxelStatistics
from lanewise.cli._console import UsageError
from lanewise.io._atomic import atomic_write
from lanewise.io._request import Array, need

PRODUCTS = ("statistics", "coors", "voxel_ids")  # what the picture needs of the grouping
_SUFFIXES = (".png", ".svg", ".pdf", ".jpg", ".jpeg")
_MAX_PIXELS = 520  # a side of the map; fewer than it gets in the picture, so none is dropped
_MAX_BARS = 100
_MAX_DOTS = 50_000
_KEPT, _LOST = "#33638d", "#d95f02"


def check_picture(path: Path) -> None:
    """Fail before the work if the picture could not be drawn after it."""
    if path.suffix.lower() not in _SUFFIXES:
        raise UsageError(f"--plot takes a file ending in {', '.join(_SUFFIXES)}, got {path}")
    need("matplotlib", "plot", "--plot")


def write_picture(
    path: Path,
    points: Array,
    voxelizer: Voxelizer,
    title: str,
    products: dict[str, Any] | None = None,
) -> None:
    check_picture(path)
    figure = draw(points, voxelizer, title, products)
    with atomic_write(path) as file, warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")  # from the file's name
        figure.savefig(file, format=path.suffix[1:].lower(), dpi=110, bbox_inches="tight")


def draw(
    points: Array, voxelizer: Voxelizer, title: str, products: dict[str, Any] | None = None
) -> Any:
    """Return a matplotlib figure with the map and the histogram as its first two axes."""
    from matplotlib.figure import Figure

    if products is None:
        products = dict(zip(PRODUCTS, voxelizer._products("plot", points, *PRODUCTS), strict=True))
    statistics = VoxelStatistics(*products["statistics"])
    figure = Figure(figsize=(12, 6.4), layout="constrained")
    above, histogram = figure.subplots(1, 2, width_ratios=(3, 2))
    # XML forbids control characters, and a file's name need not even be valid text.
    title = "".join(c if c.isprintable() else ascii(c)[1:-1] for c in title)
    figure.suptitle(
        f"{title}: {statistics.kept:,} of {statistics.points:,} points kept "
        f"in {statistics.voxels:,} voxels",
        parse_math=False,
    )
    above.set(xlabel="x (m)", ylabel="y (m)")
    histogram.set(title="Points per voxel, before the limit", xlabel="points", ylabel="voxels")
    if statistics.voxels:
        ids = products["voxel_ids"]
        counts = np.bincount(ids[ids >= 0])  # with the points over the limit
        _draw_occupancy(above, points, products["coors"], counts, voxelizer)
        _draw_histogram(histogram, counts, voxelizer.max_points)
    else:
        _draw_extent(above, points, voxelizer)
        histogram.text(0.5, 0.5, "no voxels", ha="center", transform=histogram.transAxes)
        histogram.set(xticks=[], yticks=[])
    return figure


def _draw_occupancy(
    axes: Any, points: Array, coors: Array, counts: Array, voxelizer: Voxelizer
) -> None:
    from matplotlib.colors import LogNorm

    nx, ny, _ = voxelizer.grid_size_for(points)
    merge = -(-max(nx, ny) // _MAX_PIXELS)
    image = np.zeros((-(-ny // merge), -(-nx // merge)))
    np.add.at(image, (coors[:, 1] // merge, coors[:, 2] // merge), counts)
    x0, y0 = voxelizer.point_range[:2]
    dx, dy = (merge * edge for edge in voxelizer.voxel_size[:2])
    shown = axes.imshow(
        np.ma.masked_equal(image, 0),
        origin="lower",
        extent=(x0, x0 + image.shape[1] * dx, y0, y0 + image.shape[0] * dy),
        norm=LogNorm(1, max(10, image.max())),
        interpolation="nearest",
    )
    axes.set_title("Occupancy from above")
    axes.ticklabel_format(style="plain", useOffset=False)
    label = f"points in {dx:g} m \N{MULTIPLICATION SIGN} {dy:g} m"
    axes.figure.colorbar(shown, ax=axes, label=label, shrink=0.8, format="%g")


def _draw_histogram(axes: Any, counts: Array, limit: int) -> None:
    from matplotlib.ticker import MaxNLocator

    # Up to three times the limit, with an edge at the limit; the last bar takes the rest.
    width = -(-3 * limit // _MAX_BARS)
    edges = limit + 0.5 + width * np.arange(-((limit + width - 1) // width), 2 * limit // width + 1)
    heights, _ = np.histogram(np.minimum(counts.astype(np.int64), int(edges[-1])), edges)
    over = edges[:-1] > limit
    for chosen, colour, label in (
        (~over, _KEPT, f"{(counts <= limit).sum():,} voxels keep every point"),
        (over, _LOST, f"{(counts > limit).sum():,} voxels lose points"),
    ):
        axes.bar(
            edges[:-1][chosen], heights[chosen], width, align="edge", color=colour, label=label
        )
    axes.axvline(limit + 0.5, color="black", linestyle="--", label=f"max_points = {limit}")
    if counts.max() > edges[-1]:
        axes.set_xlabel(f"points (the last bar holds all up to {counts.max():,})")
    axes.set(yscale="log", ylim=(0.7, 2 * heights.max() ** 1.15))  # with room for the legend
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
