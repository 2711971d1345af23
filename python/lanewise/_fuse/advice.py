"""Names what to write in a formula in place of a function or a method of NumPy or PyTorch."""

_SAME_NAME = ("abs", "ceil", "exp", "floor", "log", "maximum", "minimum", "reciprocal", "sqrt")

# Each replacement, with the names that NumPy and PyTorch have for it.
_REPLACEMENTS = {
    **{f"lw.{name}": name for name in _SAME_NAME},
    "lw.abs": "abs absolute fabs",
    "lw.round": "round around rint",
    "lw.select": "where",
    "lw.cast": "astype to float double half bfloat16 int",
    "lw.pack_bits": "packbits",
    "lw.unpack_bits": "unpackbits",
    "lw.minimum(lw.maximum(x, low), high)": "clip clamp",
    "lw.maximum(x, 0)": "relu",
    "x * x": "square",
    "x != x": "isnan",
    "1 / lw.sqrt(x)": "rsqrt",
    "1 / (1 + lw.exp(-x))": "sigmoid expit",
    "the operator +": "add",
    "the operator -": "subtract sub negative neg",
    "the operator *": "multiply mul",
    "the operator /": "divide true_divide div",
    "the operator **": "power pow",
    "the operator <": "less lt",
    "the operator <=": "less_equal le",
    "the operator >": "greater gt",
    "the operator >=": "greater_equal ge",
    "the operator ==": "equal eq",
    "the operator !=": "not_equal ne",
    "the operator &": "logical_and bitwise_and",
    "the operator |": "logical_or bitwise_or",
    "the operator ^": "logical_xor bitwise_xor",
    "the operator ~": "logical_not bitwise_not invert",
}


def replacement_for(name: str) -> str | None:
    """Return what a formula uses in place of the function or method of this name, if anything."""
    return next((ours for ours, names in _REPLACEMENTS.items() if name in names.split()), None)


def foreign_function_error(library: str, function: object, method: str = "__call__") -> TypeError:
    """Return the error for a function of another library that was given a traced value."""
    name = getattr(function, "__name__", "function")
    if method != "__call__":
        name += f".{method}"
    start = f"fuse: {library}'s {name} cannot take a traced value"
    if replacement := replacement_for(name):
        return TypeError(f"{start}; use {replacement}")
    functions = ", ".join(f"lw.{ours}" for ours in sorted([*_SAME_NAME, "cast", "round", "select"]))
    return TypeError(
        f"{start}, and Lanewise has no such function. A formula is element-wise, and can use "
        f"Python's operators and {functions}"
    )
