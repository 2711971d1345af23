"""The names by which formulas know dtypes."""

PACKED = "packed"  # This is the type of a bit mask, whose dtype is uint8.
FLOATS = ("float16", "bfloat16", "float32", "float64")
CAST_DTYPES = (*FLOATS, "int8", "uint8", "int16", "uint16", "int32", "bool")


def dtype_name(dtype: object) -> str:
    """Return the name of a NumPy or PyTorch dtype. A name is returned as it is."""
    return str(getattr(dtype, "__name__", dtype)).removeprefix("torch.")


class DTypeName(str):
    """A name that also equals its NumPy and PyTorch dtypes, as in `x.dtype == np.float16`."""

    __slots__ = ()
    __hash__ = str.__hash__

    def __eq__(self, other: object) -> bool:
        return str(self) == dtype_name(other)

    def __ne__(self, other: object) -> bool:
        return not self == other
