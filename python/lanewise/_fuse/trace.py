"""Records a function's operations as a formula, by the rules for mixing dtypes and masks."""

from contextvars import ContextVar
from typing import Any

from lanewise import _core
from lanewise._fuse import numbers
from lanewise._fuse.dtypes import CAST_DTYPES, FLOATS, PACKED
from lanewise._fuse.traced import Traced

_EXACT_IN_FLOAT32 = (*FLOATS[:3], "int8", "uint8", "int16", "uint16", "bool")
_RESULT_TYPES = {"pack_bits": PACKED, "unpack_bits": "bool"}

active: ContextVar["Trace | None"] = ContextVar("lanewise_trace", default=None)

Operand = Traced | float


def _is_tensor(x: Operand) -> bool:
    return isinstance(x, Traced) and not x._is_number


def _type_of(x: Operand) -> str:
    return x._type if isinstance(x, Traced) else type(x).__name__


def _common_type(op: str, operands: list[Operand]) -> str:
    """Promote as NumPy 2 does, but refuse to make float64 out of narrower tensors."""
    types = sorted({_type_of(x) for x in operands if _is_tensor(x)} - {"bool"})
    kind = numbers.widest(["bool", *(_type_of(x) for x in operands if not _is_tensor(x))])
    if not types:
        return numbers.DEFAULT_DTYPES[kind]
    if PACKED in types and not all(_type_of(x) == PACKED for x in operands):
        raise TypeError(
            f"fuse: {op} got a packed mask (uint8); use lw.unpack_bits first, or lw.cast if it "
            "holds numbers"
        )
    if "float64" in types and all(name in CAST_DTYPES for name in types):
        return "float64"
    if len(types) > 1 and not all(name in FLOATS for name in types):
        raise TypeError(f"fuse: {op} got {' and '.join(types)}; cast one of them")
    if kind == "float" and "float" not in types[0]:
        raise TypeError(
            f"fuse: {op} got a tensor of {types[0]} and a float; cast the tensor or use an int"
        )
    return types[0] if len(types) == 1 else "float32"


def _numpy_dtype(arguments: tuple[object, ...]) -> str | None:
    """Return a dtype that holds the NumPy numbers among the arguments, if there are any."""
    found = {x._numpy if isinstance(x, Traced) else numbers.numpy_dtype(x) for x in arguments}
    found.discard(None)
    return "float64" if len(found) > 1 else next(iter(found), None)


def _is_float32_by_default(operands: list[Operand]) -> bool:
    """Whether no float tensor that the user passed or cast took part in these operands."""
    return all(
        x._in_float64 is not None
        for x in operands
        if isinstance(x, Traced) and _is_tensor(x) and x._type != "bool"
    )


class Trace:
    """Builds the formula of one function for one set of argument types."""

    def __init__(self) -> None:
        self._formula = _core.new_formula()
        self._scalars: dict[tuple[int, str], int] = {}
        self._tensors: list[Traced] = []
        # This holds the type and the place of each uint8 argument that has been used.
        self._bytes: dict[int, tuple[str, int]] = {}
        # These uint8 arguments are conditions of a select, and these are known to hold bits.
        self._conditions: set[int] = set()
        self._known_bits: set[int] = set()
        # If so, the formula depends on which number arguments are NumPy scalars.
        self.compares_arguments = False
        # For each input of the kernel, this holds its position among the tensor arguments.
        self.order: list[int] = []
        self.numbers = numbers.NumberProgram()

    def tensor_argument(self, name: str, type: str) -> Traced:
        position = len(self._tensors)
        place = ~position if type == PACKED else self._add_input(position, name, type)
        self._tensors.append(Traced(self, place, type, name=name))
        return self._tensors[-1]

    def number_argument(self, name: str, kind: str, numpy: str | None = None) -> Traced:
        number = Traced(self, self.numbers.argument(), kind, True, name)
        number._numpy = numpy
        return number

    def shared_argument(self, name: str, dtype: str) -> Traced:
        """Add a one-element tensor, whose value is passed to the kernel as a scalar."""
        return Traced(self, self._place_as(self.number_argument(name, dtype), dtype), dtype)

    def apply(self, op: str, *arguments: object) -> Traced:
        operands = [self._operand(op, argument) for argument in arguments]
        if op == "select" and _type_of(operands[0]) not in ("bool", PACKED):
            raise TypeError(
                f"select: the condition is {_type_of(operands[0])}, expected bool or a packed "
                "mask (uint8)"
            )
        if op in numbers.OPERATIONS and not any(map(_is_tensor, operands)):
            kind = numbers.result_kind(op, [_type_of(x) for x in operands])
            places = [
                x._place if isinstance(x, Traced) else self.numbers.literal(x) for x in operands
            ]
            result = Traced(self, self.numbers.step(op, places), kind, True)
            result._numpy = None if kind == "bool" else _numpy_dtype(arguments)
            return result
        if op == "power":
            raise TypeError("fuse: a tensor's exponent must be the literal 2, 0.5 or -1")
        if op in ("floor_divide", "remainder"):
            raise TypeError("fuse: // and % take no tensors; use lw.floor(a / b)")

        conditions = []
        if op == "select":
            condition = operands.pop(0)
            conditions.append(self._place_as(condition, _type_of(condition)))
            self._conditions.update(getattr(condition, "_bytes_of", ()))

        def add_node(type: str) -> int:
            places = conditions + [self._place_as(x, type) for x in operands]
            return _core.add_node(self._formula, op, places, "")

        type = _common_type(op, operands)
        if op in numbers.COMPARISONS:
            return Traced(self, add_node(self._compared_type(type, arguments)), "bool")
        result = Traced(self, add_node(type), _RESULT_TYPES.get(op, type))
        if type == PACKED:
            sources = [x._bytes_of for x in operands if isinstance(x, Traced)]
            if op == "unpack_bits" or not all(sources):
                self._known_bits.update(*sources)
            else:
                result._bytes_of = frozenset().union(*sources)
        if type == "float32" and _is_float32_by_default(operands):
            result._in_float64 = add_node("float64")  # The compiler drops it if it is not used.
        return result

    def _compared_type(self, type: str, arguments: tuple[object, ...]) -> str:
        """Widen a comparison of floats until it holds its NumPy number exactly."""
        if type not in FLOATS[:3]:
            return type
        self.compares_arguments |= any(isinstance(x, Traced) and x._is_number for x in arguments)
        numpy = _numpy_dtype(arguments)
        if numpy in (None, type):
            return type
        return "float32" if numpy in _EXACT_IN_FLOAT32 else "float64"

    def unpack_bits(self, mask: object, length: object) -> Traced:
        bits, count = self._operand("unpack_bits", mask), self._operand("unpack_bits", length)
        if _is_tensor(count) or _type_of(count) != "int":
            what = "a tensor" if _is_tensor(count) else f"a {_type_of(count)}"
            raise TypeError(f"unpack_bits: length is {what}, expected an int")
        places = [self._place_as(bits, _common_type("unpack_bits", [bits]))]
        places.append(self._place_as(count, "int64"))
        self._known_bits.update(getattr(bits, "_bytes_of", ()))
        return Traced(self, _core.add_node(self._formula, "unpack_bits", places, ""), "bool")

    def cast(self, argument: object, dtype: str) -> Traced:
        x = self._operand("cast", argument)
        if isinstance(x, Traced) and x._place < 0:
            x = Traced(self, self._place_of_bytes(x, "uint8"), "uint8")
        if _type_of(x) == "float" and "int" in dtype:
            # Python truncates the number, since a cast through float32 would lose digits.
            x = self.apply("select", x < 0, self.apply("ceil", x), self.apply("floor", x))
        if dtype in FLOATS and not _is_tensor(x):
            # Unlike an operation, a cast rounds a number that is out of the dtype's range too.
            x = Traced(self, self._place_as(x, "float64"), "float64")
        return Traced(self, self._place_as(x, dtype), dtype)

    def compile(self, results: list[object], name: str) -> Any:
        operands = [self._operand("the function's result", result) for result in results]
        places = [self._place_as(x, _common_type(name, [x])) for x in operands]
        for x in self._tensors:
            if x._place < 0 and x._place not in self._bytes:
                self._place_of_bytes(x, PACKED)
        for argument, (type, place) in self._bytes.items():
            if type == PACKED and argument not in self._known_bits:
                doubt = "doubt_condition" if argument in self._conditions else "doubt_bytes"
                _core.add_node(self._formula, doubt, [place], "")
        return _core.compile_formula(self._formula, places, name)

    def _add_input(self, position: int, name: str, type: str) -> int:
        self.order.append(position)
        kind, dtype = ("packed_input", "uint8") if type == PACKED else ("input", type)
        return _core.add_leaf(self._formula, kind, dtype, name)

    def _place_of_bytes(self, x: Traced, type: str) -> int:
        """The first use of a uint8 argument decides whether it is a mask or holds numbers."""
        if x._place not in self._bytes:
            self._bytes[x._place] = type, self._add_input(~x._place, x._name, type)
        decided, place = self._bytes[x._place]
        if decided != type:
            raise TypeError(
                f"fuse: {x._name} is used both as a packed mask and, under lw.cast, as numbers; "
                "cast it at every use, or unpack it before the cast"
            )
        return place

    def _operand(self, op: str, value: object) -> Operand:
        if isinstance(value, Traced):
            if value._trace is not self or active.get() is not self:
                raise ValueError("fuse: a traced value was used outside the call that made it")
            return value
        number = numbers.as_number(value)
        if number is not None:
            return number
        if _core.is_tensor(value):
            raise TypeError(
                f"fuse: {op} got a tensor from outside the function; pass it as an argument"
            )
        raise TypeError(f"fuse: {op} got {type(value).__name__}, expected a tensor or a number")

    def _place_as(self, x: Operand, type: str) -> int:
        if not isinstance(x, Traced):
            return _core.add_leaf(self._formula, "constant", type, x)
        if x._is_number:
            if (x._place, type) not in self._scalars:
                name = x._name or "a number computed from the arguments"
                self._scalars[x._place, type] = _core.add_leaf(self._formula, "scalar", type, name)
                self.numbers.results.append(x._place)
            return self._scalars[x._place, type]
        if x._type == type:
            return self._place_of_bytes(x, PACKED) if x._place < 0 else x._place
        if type == "float64" and x._in_float64 is not None:
            return x._in_float64
        return _core.add_node(self._formula, "cast", [x._place], type)
