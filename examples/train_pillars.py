"""Trains a tiny PointPillars-style network to mark the cells that hold a car.

Two loader workers turn simulated scans into pillar features. Run: python examples/train_pillars.py
"""

import argparse

import numpy as np
import torch
from torch import nn

import lanewise as lw
import lanewise.torch
from simulate import simulate_scene

BATCH_SIZE = 2
VOXELIZER = lw.Voxelizer(
    voxel_size=(0.5, 0.5, 4), point_range=(0, -16, -3, 40, 16, 1), max_points=16, max_voxels=4000
)


def car_map(cars: np.ndarray) -> np.ndarray:
    """Return [ny, nx]: whether a car covers the centre of each cell."""
    covered = []
    for axis in (0, 1):
        cells = np.arange(VOXELIZER.grid_size[axis])
        centres = (cells + 0.5) * VOXELIZER.voxel_size[axis] + VOXELIZER.point_range[axis]
        covered.append((cars[:, 0, axis, None] <= centres) & (centres <= cars[:, 1, axis, None]))
    return (covered[0][:, None, :] & covered[1][:, :, None]).any(axis=0)


def load_batch(seeds: list[int]) -> tuple[torch.Tensor, ...]:
    """Return one batch. This runs in a worker, where Lanewise uses one thread."""
    scans, cars = zip(*(simulate_scene(20_000, seed) for seed in seeds), strict=True)
    features, coors, num_points = VOXELIZER.pillars([torch.from_numpy(scan) for scan in scans])
    return features, coors, num_points, torch.from_numpy(np.stack(list(map(car_map, cars)))).float()


class TinyPointPillars(nn.Module):
    def __init__(self, channels: int = 16) -> None:
        super().__init__()
        self.encoder = nn.Sequential(nn.BatchNorm1d(10), nn.Linear(10, channels), nn.ReLU())
        self.head = nn.Sequential(
            nn.Conv2d(channels, channels, 5, padding=2),
            nn.ReLU(),
            nn.Conv2d(channels, 1, 3, padding=1),
        )

    def forward(
        self, features: torch.Tensor, coors: torch.Tensor, num_points: torch.Tensor
    ) -> torch.Tensor:
        # Only real points pass through the encoder. Each pillar then takes their maximum.
        real = torch.arange(features.shape[1]) < num_points[:, None]
        point_coors = coors.repeat_interleave(num_points, dim=0)
        pillars = lanewise.torch.scatter_reduce(self.encoder(features[real]), point_coors, "max")
        canvas = lanewise.torch.bev_canvas(
            pillars.features, pillars.coors, batch_size=BATCH_SIZE, grid_size=VOXELIZER.grid_size
        )
        return self.head(canvas)[:, 0]


def train(steps: int) -> list[float]:
    """Return each step's loss. No scan is seen twice."""
    torch.manual_seed(0)
    loader = torch.utils.data.DataLoader(
        range(steps * BATCH_SIZE), BATCH_SIZE, num_workers=2, collate_fn=load_batch
    )
    network = TinyPointPillars()
    optimizer = torch.optim.Adam(network.parameters(), lr=0.01)
    losses = []
    for step, (*inputs, target) in enumerate(loader, 1):
        loss = nn.functional.binary_cross_entropy_with_logits(network(*inputs), target)
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        losses.append(loss.item())
        print(f"step {step:3}  loss {losses[-1]:.4f}")
    return losses


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--steps", type=int, default=30)
    train(parser.parse_args().steps)
