"""The accuracy standard of cann-bench."""

import sys
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from lanewise import _core
from lanewise._types import Tensor

__all__ = ["AccuracyReport", "check_accuracy"]

_THRESHOLDS = {
    "float32": 2.0**-13,
    "hifloat32": 2.0**-11,
    "float16": 2.0**-10,
    "bfloat16": 2.0**-7,
    "float8_e4m3": 2.0**-3,
    "float8_e5m2": 2.0**-2,
}
_CHUNK = 1 << 18  # Elements that are widened to float64 at a time.


@dataclass(frozen=True, kw_only=True)
class AccuracyReport:
    """The outcome of `check_accuracy`. It is true if the check passed.

    Attributes:
        mere: The mean relative error; for lists, that of the tensor where it is largest.
        mare: The largest relative error.
        threshold: The bound on ``mere``. The bound on ``mare`` is ten times this.
        worst_tensor: The position of the worst element's tensor, if lists were checked.
        worst_index: The worst element's index, or None if there are no elements.
        worst_actual, worst_golden: Its two values.
    """

    mere: float
    mare: float
    threshold: float
    worst_tensor: int | None = None
    worst_index: tuple[int, ...] | None = None
    worst_actual: float | None = None
    worst_golden: float | None = None

    @property
    def passed(self) -> bool:
        return self.mere < self.threshold and self.mare < 10 * self.threshold

    def __bool__(self) -> bool:
        return self.passed

    def __str__(self) -> str:
        text = (
            f"{'passed' if self else 'FAILED'}: MERE {self.mere:.3g} (limit {self.threshold:.3g}),"
            f" MARE {self.mare:.3g} (limit {10 * self.threshold:.3g})"
        )
        if self.worst_index is None:
            return text
        tensor = "" if self.worst_tensor is None else f" of tensor {self.worst_tensor}"
        return (
            f"{text}; worst at {self.worst_index}{tensor}:"
            f" {self.worst_actual}, golden {self.worst_golden}"
        )


def _dtype_name(dtype: object) -> str:
    name = str(getattr(dtype, "name", getattr(dtype, "__name__", dtype)))
    # The float8 formats come in variants, such as float8_e4m3fn, that share a threshold.
    return name.lower().removeprefix("torch.").removesuffix("uz").removesuffix("fn")


def _as_tensor(name: str, value: Any) -> Any:
    """Return a NumPy array, or keep a PyTorch tensor, since NumPy has no bfloat16 or float8."""
    torch = sys.modules.get("torch")
    if torch is not None and isinstance(value, torch.Tensor):
        tensor = value.detach().cpu().resolve_neg()
    elif isinstance(value, np.ndarray | np.generic):
        tensor = np.asarray(value)
    elif _core.is_tensor(value):
        tensor = np.from_dlpack(value)
    else:
        raise TypeError(f"check_accuracy: {name} is a {type(value).__name__}, expected a tensor")
    if not _dtype_name(tensor.dtype).startswith(("float", "bfloat", "int", "uint")):
        raise TypeError(f"check_accuracy: {name} has dtype {tensor.dtype}, expected a real one")
    return tensor


def _pairs(actual: Any, golden: Any) -> Iterator[tuple[int | None, Any, Any]]:
    """Yield each list position, or None without lists, and its two tensors."""
    if isinstance(actual, Sequence) != isinstance(golden, Sequence):
        raise TypeError("check_accuracy: actual and golden must be two tensors or two lists")
    given: list[tuple[int | None, Any, Any]] = [(None, actual, golden)]
    if isinstance(actual, Sequence):
        if len(actual) != len(golden):
            raise ValueError(
                f"check_accuracy: actual has {len(actual)} tensors but golden has {len(golden)}"
            )
        given = [(i, actual[i], golden[i]) for i in range(len(actual))]
    for position, ours, theirs in given:
        at = "" if position is None else f"[{position}]"
        a, g = _as_tensor(f"actual{at}", ours), _as_tensor(f"golden{at}", theirs)
        if tuple(a.shape) != tuple(g.shape):
            raise ValueError(
                f"check_accuracy: actual{at} has shape {tuple(a.shape)}"
                f" but golden{at} has shape {tuple(g.shape)}"
            )
        yield position, a, g


def _threshold(dtypes: set[str]) -> float:
    if len(dtypes) > 1 or not dtypes <= _THRESHOLDS.keys():
        raise TypeError(
            f"check_accuracy: the standard has no threshold for {' with '.join(sorted(dtypes))};"
            f" set dtype to one of {', '.join(_THRESHOLDS)}"
        )
    return _THRESHOLDS[dtypes.pop() if dtypes else "float32"]


def _chunks(tensor: Any) -> Iterator[NDArray[np.float64]]:
    flat = tensor.reshape(-1)
    for start in range(0, len(flat), _CHUNK):
        part = flat[start : start + _CHUNK]
        yield part.astype(np.float64) if isinstance(part, np.ndarray) else part.double().numpy()


def check_accuracy(
    actual: Tensor | Sequence[Tensor], golden: Tensor | Sequence[Tensor], *, dtype: object = None
) -> AccuracyReport:
    """Judge a result by ``r = |actual - golden| / (|golden| + 1e-7)``.

    It passes if ``mean(r) < t`` (MERE) and ``max(r) < 10 t`` (MARE), for the threshold ``t`` of
    its dtype. In a list, every tensor must pass. A NaN must meet a NaN, and an infinity one of its
    own sign: such pairs stay out of the mean, and any other pairing has an infinite error.

    Args:
        actual: A tensor or a list of tensors.
        golden: The reference, with the same shapes. It may have a wider dtype.
        dtype: Chooses the threshold instead of the dtype of ``actual``. A dtype, or one of
            "float32", "hifloat32", "float16", "bfloat16", "float8_e4m3" and "float8_e5m2".
    """
    pairs = list(_pairs(actual, golden))
    dtypes = [a.dtype for _, a, _ in pairs] if dtype is None else [dtype]
    threshold = _threshold(set(map(_dtype_name, dtypes)))
    mere = mare = 0.0
    worst: dict[str, Any] = {}
    for position, ours, theirs in pairs:
        total, count = 0.0, 0
        for chunk, (a, g) in enumerate(zip(_chunks(ours), _chunks(theirs), strict=True)):
            with np.errstate(all="ignore"):
                errors = np.abs(a - g) / (np.abs(g) + 1e-7)
                errors[np.isnan(errors)] = np.inf
                agree = (np.isnan(a) & np.isnan(g)) | (np.isinf(a) & (a == g))
                errors[agree] = 0
                total += float(errors.sum())
            count += len(errors) - int(agree.sum())
            i = int(errors.argmax())
            if not worst or errors[i] > mare:
                mare = float(errors[i])
                index = np.unravel_index(chunk * _CHUNK + i, tuple(ours.shape))
                worst = {
                    "worst_tensor": position,
                    "worst_index": tuple(map(int, index)),
                    "worst_actual": float(a[i]),
                    "worst_golden": float(g[i]),
                }
        mere = max(mere, total / max(count, 1))
    return AccuracyReport(mere=mere, mare=mare, threshold=threshold, **worst)
