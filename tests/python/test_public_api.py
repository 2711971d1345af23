"""Pins every public Python name and signature to public_api.txt.

A released line of that file may only gain optional arguments. After adding to the API, run this
file as a script to rewrite the list.
"""

import importlib
import inspect
import pkgutil
from pathlib import Path

import lanewise

PINNED = Path(__file__).with_name("public_api.txt")


def signature(function):
    """Without annotations, whose spelling depends on the version of Python."""
    found = inspect.signature(function)
    parameters = [p.replace(annotation=p.empty) for p in found.parameters.values()]
    return str(inspect.Signature(parameters))


def describe(name, value):
    if inspect.isclass(value):
        yield f"{name}: {', '.join(value._fields)}" if hasattr(value, "_fields") else name
        for member, attribute in vars(value).items():
            public = not member.startswith("_") or member in ("__init__", "__call__")
            # PyTorch copies the inherited step() into an optimizer's class when it is first used.
            own = not hasattr(attribute, "hooked")
            if public and own and member not in getattr(value, "_fields", ()):
                yield from describe(f"{name}.{member}", getattr(attribute, "__func__", attribute))
    else:
        yield name + signature(value) if inspect.isfunction(value) else name


def public_api():
    found = pkgutil.walk_packages(lanewise.__path__, "lanewise.")
    for module_name in ["lanewise", *(m.name for m in found if "._" not in m.name)]:
        module = importlib.import_module(module_name)
        for name in sorted(module.__all__):
            yield from describe(f"{module_name}.{name}", getattr(module, name))


def test_public_api_is_as_pinned(torch):
    assert list(public_api()) == PINNED.read_text().splitlines()


def test_the_top_level_is_documented():
    assert [name for name in lanewise.__all__ if not getattr(lanewise, name).__doc__] == []


if __name__ == "__main__":
    PINNED.write_text("".join(f"{line}\n" for line in public_api()))
