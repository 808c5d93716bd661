"""How a run names a user's class: `module:Class`, or with settings, `module:Class(width=64)`."""

import ast
import functools
import re
from typing import Any

from cdwm.errors import InputError


def is_part_name(text: str) -> bool:
    return re.fullmatch(r"[\w.]+:[\w.<>]+(\(.*\))?", text) is not None


def class_of(part: Any) -> Any:
    """The class in a `functools.partial`. Anything else is left as it is."""
    return part.func if isinstance(part, functools.partial) else part


def part_name(part: Any) -> Any:
    """The name of a class, or of a `functools.partial` of one. Anything else is left as it is."""
    if isinstance(part, type):
        return f"{part.__module__}:{part.__qualname__}"
    if isinstance(part, functools.partial) and isinstance(part.func, type) and not part.args:
        settings = ",".join(f"{name}={x!r}" for name, x in sorted(part.keywords.items()))
        return f"{part_name(part.func)}({settings})"
    return part


def part_settings(name: str) -> dict[str, Any]:
    """The keyword arguments in a name. Only literals are read, so no code runs."""
    if "(" not in name:
        return {}
    try:
        match ast.parse("Class" + name[name.index("(") :], mode="eval").body:
            case ast.Call(func=ast.Name(), args=[], keywords=given) if all(x.arg for x in given):
                return {str(x.arg): ast.literal_eval(x.value) for x in given}
    except (SyntaxError, ValueError, TypeError):
        pass
    raise InputError(
        f"Cannot read the settings in {name}. Write them as in mine:Class(width=64,kind='wide'): "
        "each has a name, and is a number, a quoted text, True, False, None or a list of those."
    )
