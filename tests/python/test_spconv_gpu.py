"""The stand-in for spconv's GPU generator, with the upload left out so that it runs on the CPU."""

import contextlib
import pickle
from types import SimpleNamespace

import numpy as np
import pytest
from voxel_reference import assert_same

from lanewise.compat import spconv
from lanewise.compat.spconv import _gpu, tensorview

SETTINGS = [0.5, 0.5, 1], [0, 0, 0, 4, 3, 2], 4, 30, 3
POINTS = np.random.default_rng(0).uniform(-1, 5, (400, 4)).astype(np.float32)


@pytest.fixture
def uploads(torch, monkeypatch):
    uploaded = []
    monkeypatch.setattr(torch.Tensor, "cuda", lambda tensor: uploaded.append(tensor) or tensor)
    return uploaded


@pytest.mark.parametrize("empty_mean", [False, True])
def test_it_gives_the_results_of_the_cpu_generator(torch, uploads, empty_mean):
    on_cpu = spconv.Point2VoxelCPU3d(*SETTINGS)
    wanted = (on_cpu.point_to_voxel_empty_mean if empty_mean else on_cpu.point_to_voxel)(POINTS)
    generator = pickle.loads(pickle.dumps(spconv.Point2VoxelGPU3d(*SETTINGS)))
    assert generator.grid_size == [2, 6, 8]
    for points in (tensorview.from_numpy(POINTS).cuda(), POINTS, torch.from_numpy(POINTS)):
        results = generator.point_to_voxel_hash(points, empty_mean=empty_mean)
        for seen, expected in zip(results, wanted, strict=True):
            assert (seen.shape, seen.dim(0)) == (list(expected.shape), 30)
            assert_same(seen.cpu().numpy(), expected.numpy())
            assert_same(torch.from_dlpack(seen).numpy(), expected.numpy())
    assert len(uploads) == 2  # A PyTorch tensor stays where it is.


class MockGpu:
    """Has streams that know whose work they have waited for, and tensors that check it."""

    def __init__(self):
        self.streams = {address: self.new_stream(address) for address in (0, 5, 6)}
        self.current = self.streams[0]

    def new_stream(self, address):
        after = {address}
        return SimpleNamespace(
            address=address, after=after, record_event=after.copy, wait_event=after.update
        )

    @contextlib.contextmanager
    def stream(self, stream):
        before, self.current = self.current, stream
        yield
        self.current = before

    def new_tensor(self):
        writer, users = self.current.address, set()

        def read(**_):
            assert writer in self.current.after, "it was read before it was written"
            assert self.current.address in users, "its memory could be reused meanwhile"
            return SimpleNamespace(numpy=lambda: POINTS)

        def record_stream(stream):
            users.add(stream.address)

        return SimpleNamespace(
            is_cuda=True, device="cuda:0", cpu=read, __dlpack__=read, record_stream=record_stream
        )


@pytest.mark.parametrize("given", [True, False], ids=["stream_int", "current stream"])
@pytest.mark.parametrize("use", ["cpu", "dlpack", "next call"])
def test_a_result_waits_for_the_stream_that_writes_it(torch, monkeypatch, given, use):
    gpu = MockGpu()
    monkeypatch.setattr(torch.cuda, "current_stream", lambda device: gpu.current)
    monkeypatch.setattr(torch.cuda, "ExternalStream", gpu.streams.get)
    monkeypatch.setattr(torch.cuda, "stream", gpu.stream)
    generator = spconv.Point2VoxelGPU3d(*SETTINGS)
    generator._generator = lambda points, *_: (points.cpu(), gpu.new_tensor())[1:]
    with gpu.stream(gpu.streams[0 if given else 5]):
        (result,) = generator.point_to_voxel_hash(torch.ones(1, 4), stream_int=5 * given)
    if use == "cpu":
        result.cpu()
    elif use == "dlpack":
        result.__dlpack__(stream=1)
    else:
        generator.point_to_voxel_hash(result, stream_int=6)
    assert 5 in gpu.streams[6 if use == "next call" else 0].after


def test_it_checks_the_columns(uploads):
    with pytest.raises(ValueError, match=r"expected \[N, 4\]"):
        spconv.Point2VoxelGPU3d(*SETTINGS).point_to_voxel_hash(POINTS[:, :3])


def test_it_finds_the_memory_of_a_real_cumm_tensor():
    tv = pytest.importorskip("cumm.tensorview")
    tensor = tv.from_numpy(POINTS).slice_first_axis(10, 30)
    memory = SimpleNamespace(__array_interface__=_gpu.array_interface(tensor))
    assert_same(np.asarray(memory), POINTS[10:30])
