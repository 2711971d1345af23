"""Lists the variables, attributes and items that a function's bytecode reads."""

import dis
import functools
import types
from collections.abc import Iterator
from typing import NamedTuple

# A step of a path is the name of an attribute, or the key of an item in a tuple of one.
Path = tuple[str | tuple[str | int], ...]


class Reads(NamedTuple):
    # Each path starts at a variable, whose scope is "global", "cell" or "first" parameter.
    paths: tuple[tuple[str, str, Path], ...]
    # These attributes are read from values that no path leads to, such as local variables.
    attributes: frozenset[str]


def _code_within(code: types.CodeType) -> Iterator[types.CodeType]:
    yield code
    for constant in code.co_consts:
        if isinstance(constant, types.CodeType):
            yield from _code_within(constant)


def _take_path(rest: list[dis.Instruction]) -> Path:
    """Pop the instructions that read attributes and literal items of the value just loaded."""
    path: list[str | tuple[str | int]] = []
    while len(rest) > 1:
        first, second = rest[-1], rest[-2]
        if first.opname in ("LOAD_ATTR", "LOAD_METHOD"):
            path.append(rest.pop().argval)
        elif (
            first.opname in ("LOAD_CONST", "LOAD_SMALL_INT")
            and isinstance(first.argval, str | int)
            and (second.opname, second.argrepr) in (("BINARY_SUBSCR", ""), ("BINARY_OP", "[]"))
        ):
            path.append((first.argval,))
            del rest[-2:]
        else:
            break
    return tuple(path)


@functools.lru_cache(maxsize=1024)
def reads_of(function_code: types.CodeType) -> Reads | None:
    """Read the bytecode. A use that is not recognised ends a path, which then covers more."""
    paths, attributes = [], set()
    first = function_code.co_varnames[: min(function_code.co_argcount, 1)]
    for code in _code_within(function_code):
        rest = [x for x in dis.get_instructions(code) if x.opname != "EXTENDED_ARG"][::-1]
        while rest:
            op, argument = rest[-1].opname, rest.pop().argval
            if op.startswith("IMPORT"):
                return None
            if op in ("LOAD_ATTR", "LOAD_METHOD"):
                attributes.add(argument)
            elif op.startswith("LOAD") and ("GLOBAL" in op or op == "LOAD_NAME"):
                paths.append(("global", argument, _take_path(rest)))
            elif "LOAD_FAST" in op or (op.startswith("LOAD") and "DEREF" in op):
                *earlier, name = argument if isinstance(argument, tuple) else (argument,)
                paths += [("first", x, ()) for x in earlier if x in first]
                # LOAD_FAST of a cell only hands it to inner code, which is read in its turn.
                is_cell = name in code.co_cellvars or name in code.co_freevars
                if name in first and ("DEREF" in op or not is_cell):
                    path = _take_path(rest)
                    paths.append(("first", name, path))
                    attributes.update(step for step in path if isinstance(step, str))
                elif "DEREF" in op and name in function_code.co_freevars:
                    paths.append(("cell", name, _take_path(rest)))
    return Reads(tuple(dict.fromkeys(paths)), frozenset(attributes))
