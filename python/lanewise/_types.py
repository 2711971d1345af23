"""Type names that the modules share."""

from typing import Any, Protocol, TypeAlias

import numpy as np


class Tensor(Protocol):
    """A NumPy array, a PyTorch tensor or any other DLPack producer."""

    def __dlpack__(self, *args: Any, **kwargs: Any) -> Any: ...


Number: TypeAlias = float | np.integer[Any] | np.floating[Any] | np.bool_
