"""Test data that Lanewise and its peers share, byte for byte."""

from typing import Any

import ml_dtypes
import numpy as np
from numpy.typing import NDArray

from bench.harness import optional

torch = optional("torch")


def random_array(shape: Any, dtype: str, seed: int = 0, positive: bool = False) -> NDArray[Any]:
    """Normal values, or uniform ones in 0.1..1.1. They repeat with a large prime period."""
    rng = np.random.default_rng(seed)
    count = min(int(np.prod(shape)), 1_000_003)
    values = rng.uniform(0.1, 1.1, count) if positive else rng.standard_normal(count)
    if "complex" in dtype:
        values = values + 1j * rng.standard_normal(count)
    if "int" in dtype:
        values = rng.integers(1, 128, count)
    return np.resize(values.astype(ml_dtypes.bfloat16 if dtype == "bfloat16" else dtype), shape)


def as_torch(array: NDArray[Any]) -> Any:
    """The same memory as a PyTorch tensor, or None without PyTorch."""
    if torch is None:
        return None
    if array.dtype == ml_dtypes.bfloat16:
        return torch.from_numpy(array.view(np.int16)).view(torch.bfloat16)
    return torch.from_numpy(array)
