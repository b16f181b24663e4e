import inspect
import re


def check_docstring(piece):
    """It has an example, and it and those of its public methods name every argument."""
    assert ">>> " in piece.__doc__
    methods = [getattr(piece, name) for name in vars(piece) if name == "__call__" or name[0] != "_"]
    for each in [piece, *filter(inspect.isroutine, methods)]:
        sections = "".join(re.findall(r"(?s)(?:Args|Attributes):\n.*", each.__doc__ or ""))
        named = ", ".join(re.findall(r"(?m)^ +([\w, ]+):", sections)).split(", ")
        ignored = {"self", "parent", "name"}
        assert {*inspect.signature(each).parameters} - ignored <= {*named}, each
