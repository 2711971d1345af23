"""The stand-ins against spconv's layers and mmcv's suppression: `make test-peers`."""

import mmcv.ops as real_mmcv
import numpy as np
import pytest
import spconv.pytorch as real_spconv
import torch

from lanewise.compat import mmcv
from lanewise.compat.spconv import pytorch as stand_in


def network(spconv):
    return spconv.SparseSequential(
        spconv.SubMConv3d(3, 8, 5, padding=1, indice_key="stem"),
        torch.nn.BatchNorm1d(8),
        torch.nn.ReLU(),
        spconv.SparseConv3d(8, 6, 3, 2, (0, 1, 1), indice_key="down", record_voxel_count=True),
        spconv.SubMConv3d(6, 7, 1, padding=1),
        spconv.SubMConv3d(7, 7, (1, 3, 3), dilation=2),
        spconv.SparseInverseConv3d(7, 5, 3, "down"),
        spconv.SparseConv3d(5, 4, 1, 2),
        torch.nn.ReLU(),
        spconv.SparseMaxPool3d(2),
        spconv.SparseConv3d(4, 2, 1),
        spconv.ToDense(),
    )


@pytest.mark.parametrize("packages", [(real_spconv, stand_in), (stand_in, real_spconv)])
def test_a_checkpoint_gives_the_same_values_and_gradients(packages, monkeypatch, request):
    # spconv is right only on one thread, and its backward pass asks for a GPU's stream.
    threads = torch.get_num_threads()
    request.addfinalizer(lambda: torch.set_num_threads(threads))
    torch.set_num_threads(1)
    monkeypatch.setattr(real_spconv.ops, "get_current_stream", lambda: 0)
    torch.manual_seed(0)
    cells = (torch.rand(2, 13, 20, 21) < 0.1).nonzero().int().contiguous()
    features, models, results = torch.randn(len(cells), 3), list(map(network, packages)), []
    models[1].load_state_dict(models[0].state_dict())
    for spconv, model in zip(packages, models, strict=True):
        out = model(spconv.SparseConvTensor(features, cells, [13, 20, 21], 2))
        gradients = torch.autograd.grad(out.square().mean(), list(model.parameters()))
        results.append([out, gradients, dict(model.state_dict())])
    torch.testing.assert_close(*results)


@pytest.mark.parametrize("clockwise", [True, False])
@pytest.mark.parametrize("threshold", [0.01, 0.2, 0.6])
def test_nms_rotated(threshold, clockwise):
    rng = np.random.default_rng(0)
    boxes = torch.tensor(rng.uniform([0, 0, 1, 1, -4], [40, 40, 5, 2, 4], (1000, 5))).float()
    labels = torch.arange(1000) % 3
    call = boxes, torch.tensor(rng.permutation(1000)).float(), threshold, labels, clockwise
    torch.testing.assert_close(mmcv.nms_rotated(*call), real_mmcv.nms_rotated(*call))
