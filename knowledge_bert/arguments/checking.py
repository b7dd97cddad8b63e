"""Turn what a caller gave, from Python, a recipe or the command line, into checked values of the declared types."""

import difflib
import os
from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import Field, fields
from enum import Enum
from numbers import Integral, Real
from types import NoneType, UnionType
from typing import Any, TypeVar, Union, get_args, get_origin, get_type_hints

from ..files.text import check_encoding

Group = TypeVar("Group")

_TRUTHS = dict.fromkeys(["true", "yes", "t", "y", "1"], True) | dict.fromkeys(["false", "no", "f", "n", "0"], False)
_DESCRIPTIONS = {bool: "true or false", int: "a whole number", float: "a number", str: "one word or path"}


def kinds_of(hint: Any) -> list[Any]:
    """The types in a union, without None."""
    members = get_args(hint) if get_origin(hint) in (Union, UnionType) else [hint]
    return [member for member in members if member is not NoneType]


def is_list(kind: Any) -> bool:
    return get_origin(kind) in (list, tuple)


def _as_kind(value: Any, kind: Any) -> Any:
    """Raises ValueError if the value is not of this kind, nor a way to write one."""
    if isinstance(value, os.PathLike):
        value = os.fspath(value)
    if is_list(kind):
        if isinstance(value, Mapping):
            raise ValueError
        values = value if isinstance(value, list | tuple | range) or hasattr(value, "tolist") else [value]
        return get_origin(kind)(_as_kind(each, get_args(kind)[0]) for each in values)
    if kind in (Any, object):
        return value
    if kind is bool and str(value).lower() in _TRUTHS:
        return _TRUTHS[str(value).lower()]
    if (
        kind in (int, float)
        and isinstance(value, str | (Integral if kind is int else Real))
        and not isinstance(value, bool)
    ):
        return kind(value)
    if kind is str and isinstance(value, str | Real):
        return value if isinstance(value, str) else str(value)
    if kind not in _DESCRIPTIONS and isinstance(kind := get_origin(kind) or kind, type):
        if issubclass(kind, Enum):
            return kind(value)
        if isinstance(value, kind):
            return value
    raise ValueError


def _checked(value: Any, field: Field, hint: Any) -> Any:
    kinds, choices, minimum = kinds_of(hint), field.metadata.get("choices"), field.metadata.get("minimum")
    # Text is the last resort, and no resort where the choices are known.
    for kind in sorted(kinds, key=lambda kind: kind is str or is_list(kind) and isinstance(value, str)):
        if isinstance(kind, type) and issubclass(kind, Enum):
            choices = [member.value for member in kind]
        with suppress(ValueError):
            value = _as_kind(value, kind)
            break
    else:
        wanted = get_args(kinds[0])[0] if is_list(kinds[0]) else kinds[0]
        raise ValueError(f"--{field.name} takes {_DESCRIPTIONS.get(wanted, wanted)}, not {value!r:.80}.")
    if choices and isinstance(value, str) and value not in choices:
        raise ValueError(f"--{field.name} {value} is an invalid choice. Choose from: {', '.join(choices)}.")
    if minimum is not None and any(each < minimum for each in (value if isinstance(value, tuple) else [value])):
        raise ValueError(f"--{field.name} {value} is too low. Give {minimum} or more.")
    if field.name == "encoding":
        check_encoding(value)
    return value


def checked_values(group: type, given: Mapping[str, Any]) -> dict[str, Any]:
    """Those of the `given` flags that belong to the dataclass `group`. None stands for the default."""
    hints = get_type_hints(group)
    return {
        field.name: _checked(given[field.name], field, hints[field.name])
        for field in fields(group)
        if given.get(field.name) is not None
    }


def checked(group: type[Group], given: Mapping[str, Any]) -> Group:
    return group(**checked_values(group, given))


def refuse_unknown(names: Iterable[str], *groups: type) -> None:
    known = [field.name for group in groups for field in fields(group) if field.init]
    for name in names:
        if name not in known:
            similar = difflib.get_close_matches(name, known, n=1)
            raise ValueError(
                f"--{name} is not a flag. " + (f"Did you mean --{similar[0]}?" if similar else "See --help.")
            )
