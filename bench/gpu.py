"""Time the CUDA back end beside PyTorch and a device-to-device copy: python -m bench.gpu."""

import argparse
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial

import torch

import lanewise as lw
from bench import gpu_lidar
from bench.gpu_timing import ROUNDS, burst_seconds, medians, verdict
from bench.harness import Call
from bench.suites.foreach import SCALAR, transformer


@dataclass
class Case:
    ours: Call
    peer: Call
    right: bool
    moved: int  # Bytes read and written.


def random(shape: tuple[int, ...], dtype: torch.dtype) -> torch.Tensor:
    if dtype.is_floating_point or dtype.is_complex:
        return torch.randn(shape, dtype=dtype, device="cuda")
    return torch.randint(0, 100, shape, dtype=dtype, device="cuda")


def swap(shape: tuple[int, ...], dtype: torch.dtype) -> Case:
    x = random(shape, dtype)
    out = lw.swap_last2_axes(x)
    ours = partial(lw.swap_last2_axes, x, out=out)
    return Case(ours, partial(out.copy_, x.mT), torch.equal(out, x.mT), 2 * x.nbytes)


def permute(shape: tuple[int, ...], axes: tuple[int, ...], dtype: torch.dtype) -> Case:
    x = random(shape, dtype)
    out, view = lw.permute(x, axes), x.permute(axes)
    ours = partial(lw.permute, x, axes, out=out)
    return Case(ours, partial(out.copy_, view), torch.equal(out, view), 2 * x.nbytes)


def compare(dtype: torch.dtype, other: str, mode: str) -> Case:
    lhs = random((16384, 16384), dtype)
    rhs = 1 if other == "scalar" else random(lhs.shape[other == "row" :], dtype)
    mask = lhs < rhs
    out = lw.compare(lhs, rhs, mode=mode)
    bits = torch.arange(8, dtype=torch.uint8, device="cuda")
    seen = out if mode == "bool" else (out[..., None] >> bits & 1).flatten(-2).bool()
    return Case(
        partial(lw.compare, lhs, rhs, mode=mode, out=out),
        partial(torch.lt, lhs, rhs, out=mask),  # PyTorch cannot pack, so it is spared that.
        torch.equal(seen, mask),
        lhs.nbytes + getattr(rhs, "nbytes", 0) + out.nbytes,
    )


def addcdiv(shapes: list, dtype: torch.dtype, rounding: str, each: bool = False) -> Case:
    """With ``each``, every tensor has a scalar of its own."""
    last = SCALAR / 2 if each else SCALAR
    scalar = [SCALAR] * (len(shapes) - 1) + [last] if each else SCALAR
    x1, x2, x3 = ([random(shape, dtype) for shape in shapes] for _ in range(3))
    x3 = [x.abs() + 0.1 for x in x3]
    ours = partial(lw.foreach_addcdiv, x1, x2, x3, scalar, rounding=rounding, out=x1)
    expected = lw.foreach_addcdiv(
        [x1[-1].cpu()], [x2[-1].cpu()], [x3[-1].cpu()], last, rounding=rounding
    )
    right = torch.equal(ours()[-1].cpu(), expected[0])
    peer = partial(torch._foreach_addcdiv_, x1, x2, x3, scalar)
    return Case(ours, peer, right, 4 * sum(x.nbytes for x in x1))


def streaming_cases() -> Iterator[tuple[str, Callable[[], Case]]]:
    def name(dtype: torch.dtype) -> str:
        return str(dtype).removeprefix("torch.")

    many = 32_000_000
    shapes = [(8192, 8192), (8000, 8000), (8195, 8193), (64, 512, 1024), (262144, 16, 16)]
    swaps = [(torch.complex64, shape) for shape in [*shapes, (many, 3), (3, many)]]
    swaps.append((torch.complex128, (8192, 8192)))
    for dtype in (torch.float32, torch.float16, torch.uint8):
        swaps += [
            (dtype, s) for s in [(16384, 16384), (16387, 16385), (2 * many, 3), (3, 2 * many)]
        ]
    for dtype, shape in swaps:
        yield f"swap {name(dtype)} {' x '.join(map(str, shape))}", partial(swap, shape, dtype)

    for title, shape, axes in [
        ("NCHW to NHWC", (64, 64, 224, 224), (0, 2, 3, 1)),
        ("NHWC to NCHW", (1024, 224, 224, 3), (0, 3, 1, 2)),
        ("attention heads", (64, 2048, 16, 64), (0, 2, 1, 3)),
    ]:
        for dtype in (torch.float32, torch.float16):
            yield f"permute {name(dtype)} {title}", partial(permute, shape, axes, dtype)

    for dtype in (torch.float32, torch.float16, torch.int8):
        for other in ("tensor", "scalar", "row"):
            for mode in ("bool", "bit"):
                title = f"compare {name(dtype)} with a {other}, {mode}"
                yield title, partial(compare, dtype, other, mode)

    lists = {"32 x 4M": [(1 << 22,)] * 32, "GPT-2": transformer(), "1000 x 1024": [(1024,)] * 1000}
    for title, shapes in lists.items():
        for dtype in (torch.float32, torch.float16, torch.bfloat16):
            yield f"addcdiv {name(dtype)} {title}", partial(addcdiv, shapes, dtype, "once")
    stepwise = partial(addcdiv, transformer(), torch.bfloat16, "stepwise")
    yield "addcdiv bfloat16 GPT-2, stepwise", stepwise
    each = partial(addcdiv, transformer(), torch.float32, "once", each=True)
    yield "addcdiv float32 GPT-2, a scalar for each tensor", each


def report_streaming(only: str) -> None:
    print("| Case | Time (ms) | GB/s | Of a copy's speed | Against PyTorch | Target |")
    print("| --- | --- | --- | --- | --- | --- |")
    for title, make in streaming_cases():
        if only not in title:
            continue
        case = make()
        if not case.right:
            raise SystemExit(f"{title}: the result is wrong")
        source = random((case.moved // 2,), torch.uint8)
        copy = partial(torch.empty_like(source).copy_, source)
        ours, limit, peer = medians([case.ours, copy, case.peer], burst_seconds, ROUNDS)
        figures = f"{ours * 1e3:.3f} | {case.moved / ours / 1e9:.0f} | {limit / ours:.2f}"
        # Rows that are not aligned, and a broadcast row, have a lower target.
        least = 0.8 if "16387 x 16385" in title or "with a row" in title else 0.85
        target = verdict(limit / ours >= least, f"{least} of a copy")
        print(f"| {title} | {figures} | {peer / ours:.2f}x | {target} |", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", default="", help="run the cases whose names contain this")
    only = parser.parse_args().only
    if not torch.cuda.is_available():
        raise SystemExit("PyTorch sees no GPU")
    print(f"{torch.cuda.get_device_name()}, PyTorch {torch.__version__}\n")
    report_streaming(only)
    gpu_lidar.report(only)


if __name__ == "__main__":
    main()
