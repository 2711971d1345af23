"""One call of every operator, for the tests of threads, forks and memory."""

import hashlib

import numpy as np

import lanewise as lw
from lanewise import _core


def adam_step(grad):
    """The native step of lanewise.torch.optim, on NumPy arrays so that it needs no PyTorch."""
    param, mean, square = np.zeros((3, *grad.shape), np.float32)
    state = {"step": np.zeros(()), "exp_avg": mean, "exp_avg_sq": square}
    settings = (0.1, 0.9, 0.999, 1e-8, 0.01, True, False, False, False)
    _core.adam_step([([param], [grad], [state], settings)], False, 1.0, 1.0)
    return [param, mean, square]


def calls(side):
    """Calls on data of `side` x `side` elements. Each returns a sequence of arrays."""
    rng = np.random.default_rng(0)
    x = rng.uniform(1, 60, (side, side)).astype(np.float32)
    points = x.reshape(-1, 4) - np.float32([0, 30, 0, 0])
    points[:, 2] = 0
    voxelizer = lw.Voxelizer.preset("kitti-second")
    coors = voxelizer.dynamic(points)
    boxes = np.float32([[20, 0, 0, 30, 9, 1, 0.5], [40, 9, 0, 9, 30, 1, 2]])
    cells = np.int32(x.reshape(-1, 16)[:, :3])
    weight = x.ravel()[: 9 * 4].reshape(1, 3, 3, 4)

    def sparse_layer(**settings):
        pairs = lw.kernel_map(cells, 3, spatial_shape=(61, 61), **settings)
        features = points[: len(cells)]
        return [lw.sparse_conv(features, weight, pairs), lw.sparse_max_pool(features, pairs)]

    kernel = lw.fuse(lambda a, b: lw.select(a < b, a * b, lw.sqrt(a)))
    return [
        lambda: [lw.swap_last2_axes(x)],
        lambda: [lw.permute(x.reshape(4, -1, side), (2, 1, 0))],
        lambda: [lw.compare(x, x[::-1], mode="bit")],
        lambda: lw.foreach_addcdiv([x], [x], [x], 0.5),
        lambda: adam_step(x),
        lambda: voxelizer(points),
        lambda: voxelizer.mean([points, points]),
        lambda: lw.scatter_reduce(points, coors),
        lambda: lw.quantize(points, 0.5, order="sorted"),
        lambda: [lw.downsample(points, 0.5)],
        lambda: [(grid := lw.VoxelMap(0.5)).add(points) or grid.points()],
        lambda: [lw.segment_reduce(points, coors[:, 1], 1600, "mode")],
        lambda: [lw.points_in_boxes(points, boxes)],
        lambda: [lw.nms_rotated(boxes, boxes[:, 0], 0.1)],
        lambda: sparse_layer(submanifold=True) + sparse_layer(stride=2),
        lambda: [kernel(x, x[::-1])],
        lambda: [lw.compress(points[:, 1] < 0, points), np.array(lw.count_true(x < 30))],
    ]


def digest(calls):
    return [[hashlib.sha1(array).digest() for array in call()] for call in calls]


def memory_status(key):
    """A figure from /proc/self/status, in bytes."""
    with open("/proc/self/status") as status:
        return next(int(line.split()[1]) << 10 for line in status if line.startswith(key))
