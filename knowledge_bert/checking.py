"""Turn what a caller gave, from Python, a recipe or the command line, into checked options."""

import difflib
import inspect
import os
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from dataclasses import Field, fields
from enum import Enum
from numbers import Real
from types import NoneType, UnionType
from typing import Any, Literal, TypeVar, Union, get_args, get_origin, get_type_hints

Group = TypeVar("Group")
Function = TypeVar("Function", bound=Callable[..., Any])

_DESCRIPTIONS = {bool: "true or false", int: "a whole number", float: "a number", str: "one word or path"}


def kinds_of(hint: Any) -> list[Any]:
    """The types in a union, without None."""
    members = get_args(hint) if get_origin(hint) in (Union, UnionType) else [hint]
    return [member for member in members if member is not NoneType]


def is_list(kind: Any) -> bool:
    return get_origin(kind) in (list, tuple)


def choices_of(hint: Any) -> list[str]:
    kinds = kinds_of(hint)
    literals = [each for kind in kinds if get_origin(kind) is Literal for each in get_args(kind) if type(each) is str]
    members = [each.value for kind in kinds if isinstance(kind, type) and issubclass(kind, Enum) for each in kind]
    choices = literals + members
    return [*choices, "true", "false"] if choices and bool in kinds else choices


def _plain(value: Any, kind: Any) -> Any:
    """A path or a number may stand for its text, and true for no number."""
    if isinstance(value, bool) and kind in (int, float):
        raise ValueError
    return str(value) if kind is str and isinstance(value, os.PathLike | Real) else value


def _coerced(value: Any, kind: Any) -> Any:
    """One value stands for a list of one."""
    from pydantic import ConfigDict, TypeAdapter  # `--help` does not wait for it

    if is_list(kind) and not isinstance(value, Mapping):
        values = value if isinstance(value, list | tuple | range) or hasattr(value, "tolist") else [value]
        value = [_plain(each, str if isinstance(each, os.PathLike) else get_args(kind)[0]) for each in values]
    adapter = TypeAdapter(list[kind], config=ConfigDict(arbitrary_types_allowed=True))
    return adapter.validate_python([_plain(value, kind)])[0]


def _checked(value: Any, field: Field, hint: Any) -> Any:
    kinds, choices, minimum = kinds_of(hint), choices_of(hint), field.metadata.get("minimum")
    # Text is the last resort, and no resort where the choices are known.
    for kind in sorted(
        set(kinds) - {str if choices else None}, key=lambda kind: (kind is str or is_list(kind), kinds.index(kind))
    ):
        with suppress(ValueError):
            value = _coerced(value, kind)
            break
    else:
        if choices:
            raise ValueError(f"--{field.name} {value} is an invalid choice. Choose from: {', '.join(choices)}.")
        wanted = get_args(kinds[0])[0] if is_list(kinds[0]) else kinds[0]
        raise ValueError(f"--{field.name} takes {_DESCRIPTIONS.get(wanted, wanted)}, not {value!r:.80}.")
    if minimum is not None and any(each < minimum for each in (value if isinstance(value, tuple) else [value])):
        raise ValueError(f"--{field.name} {value} is too low. Give {minimum} or more.")
    return value


def checked_values(group: type, given: Mapping[str, Any]) -> dict[str, Any]:
    """Those of the `given` options that belong to the dataclass `group`. None stands for the default."""
    hints = get_type_hints(group)
    named = (field for field in fields(group) if given.get(field.name) is not None)
    return {field.name: _checked(given[field.name], field, hints[field.name]) for field in named}


def checked(group: type[Group], given: Mapping[str, Any]) -> Group:
    return group(**checked_values(group, given))


def refuse_unknown(names: Iterable[str], *groups: type) -> None:
    known = [field.name for group in groups for field in fields(group) if field.init]
    for name in names:
        if name not in known:
            if (opposite := name.removeprefix("no_")) in known:
                raise ValueError(f"--{name} is not a flag. Write --{opposite} false.")
            similar = difflib.get_close_matches(name, known, n=1)
            raise ValueError(
                f"--{name} is not a flag. " + (f"Did you mean --{similar[0]}?" if similar else "See --help.")
            )


def takes_options(*groups: type) -> Callable[[Function], Function]:
    """List the dataclasses' fields in a function's signature, and at the end of its docstring's arguments."""

    def describe(function: Any) -> Any:
        signature = inspect.signature(function)
        *named, rest = signature.parameters.values()
        options = {field.name: field for group in groups for field in fields(group) if field.metadata}
        keyword = inspect.Parameter.KEYWORD_ONLY
        added = [
            inspect.Parameter(name, keyword, default=each.default, annotation=each.type)
            for name, each in options.items()
        ]
        function.__signature__ = signature.replace(parameters=[*named, *added, rest])
        helps = (f"    {name}: {field.metadata['help']}" for name, field in options.items())
        function.__doc__ = "\n".join([inspect.getdoc(function) or "", *helps])
        return function

    return describe
