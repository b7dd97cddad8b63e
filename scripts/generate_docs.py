"""Write the manual's generated files: the two reference pages, and the tutorial as a notebook."""

import argparse
import inspect
import re
from collections.abc import Iterator
from dataclasses import fields
from pathlib import Path
from typing import Any

import nbformat

import knowledge_bert
from knowledge_bert.cli.parsers import make_parser
from knowledge_bert.options import TRAINING_GROUPS, BuildOptions, GridOptions, InferenceOptions

DOCS = Path(__file__).parent.parent / "docs"
_GENERATED = "<!-- Written by scripts/generate_docs.py. -->\n\n"
# These have docstrings for the package's own modules, and are no part of its interface.
_INTERNAL = """graph_weights has_type links_in model_inputs of select with_hierarchy
without_short_or_special_names""".split()
_FLAGS = {
    field.name: field
    for group in (*TRAINING_GROUPS, BuildOptions, GridOptions, InferenceOptions)
    for field in fields(group)
}


def _signature(function: Any, without: set[str]) -> str:
    parameters = [
        each.replace(annotation=each.empty)
        for each in inspect.signature(function).parameters.values()
        if each.name not in {"self", *without}
    ]
    return str(inspect.Signature(parameters))


def _entry(heading: str, member: Any) -> str:
    """A function that takes flags links to them, so that each is described once."""
    text, flags = inspect.cleandoc(member.__doc__), set()
    if inspect.isfunction(member) and hasattr(member, "__signature__"):
        rest = [each for each in inspect.getargs(member.__code__)[1:] if each]
        flags = set(inspect.signature(member).parameters) - {*inspect.getargs(member.__code__).args, *rest}
        in_python = {name for name in flags if _FLAGS[name].metadata["in_python_only"]}
        text = re.sub(rf"\n    ({'|'.join(flags - in_python)}): .*", "", text)
        command = {"report": "evaluate"}.get(member.__name__, member.__name__.partition("_")[0])
        text += f"\n    flags: Those of [the command](commands.md#{command})."
    text = re.sub(r"(?m)^(Args|Attributes):\n", lambda found: "Attributes:\n\n" if found[1] != "Args" else "", text)
    text = re.sub(r"(?m)^    (\w+): ", r"- `\1`: ", re.sub(r"\n {8}", " ", text))
    text = re.sub(r"docs/([\w-]+\.md)", r"[\1](\1)", text)
    call = f"`{member.__name__}{_signature(member, flags)}`\n\n" if inspect.isroutine(member) else ""
    return f"{heading}\n\n{call}{text}\n"


def _members(owner: type) -> Iterator[tuple[str, Any]]:
    for name, member in inspect.getmembers(owner):
        function = getattr(member, "fget", None) or getattr(member, "__func__", member)
        is_ours = inspect.isfunction(function) and function.__module__.startswith("knowledge_bert.")
        is_own = name in vars(owner) or name == "from_backbone"
        if is_ours and is_own and function.__doc__ and not name.startswith("_") and name not in _INTERNAL:
            yield name, member


def api_page() -> str:
    entries, seen = [], set()
    for name in sorted(
        knowledge_bert.__all__, key=lambda name: (name[0].isupper(), name != "KnowledgeBertModel", name)
    ):
        public = getattr(knowledge_bert, name)
        entries.append(_entry(f"## {name}", public))
        for own_name, member in _members(public) if inspect.isclass(public) else ():
            if member.__doc__ not in seen:
                seen.add(member.__doc__)
                entries.append(_entry(f"### {name}.{own_name}", member))
    opening = "# Python reference\n\nThese are all of the public names. Every model has `from_backbone`.\n"
    return _GENERATED + "\n".join([opening, *entries])


def commands_page() -> str:
    lines, seen = (
        ["# Commands\n\nEach follows `knowledge-bert`."],
        {},
    )
    commands = make_parser()._subparsers._group_actions[0].choices
    for name in sorted(commands, key=lambda name: name != "train"):
        lines.append(f"\n## {name}\n\n{commands[name].description}")
        for group in commands[name]._action_groups:
            rows = [
                f"| `{' '.join(filter(None, [*action.option_strings[:1], _value(action)]))}` | {_cell(action.help)} |"
                for action in group._group_actions
                if action.help != argparse.SUPPRESS and action.dest != "help"
            ]
            if group.title in ("positional arguments", "options"):
                lines += ["\n| Argument | |\n|---|---|", *rows] if rows else []
            elif (first := seen.setdefault(group.title, name)) != name:
                lines.append(f"\n**{group.title}**: as for [{first}](#{first}).")
            else:
                lines += [f"\n**{group.title}**\n\n| Flag | |\n|---|---|", *rows]
    return _GENERATED + "\n".join(lines) + "\n"


def _value(action: argparse.Action) -> str:
    if action.nargs == 0:
        return ""
    name = str(action.metavar or ("X" if action.option_strings else action.dest.upper())).replace("|", " / ")
    return f"{name}..." if action.nargs == "+" else f"[{name}]" if action.nargs == "?" else name


def _cell(text: str) -> str:
    return text.replace("%%", "%").replace("|", "\\|")


def notebook() -> str:
    """The tutorial's Python blocks become cells, and the outputs that it shows are left to the reader's run."""
    page = re.sub(r"```text\n.*?```\n", "", (DOCS / "tutorial.md").read_text(), flags=re.S)
    page = page.replace("This page is [a notebook](tutorial.ipynb) too. ", "")
    cells = [
        (nbformat.v4.new_code_cell if number % 2 else nbformat.v4.new_markdown_cell)(part.strip(), id=str(number))
        for number, part in enumerate(re.split(r"```python\n(.*?)```", page, flags=re.S))
        if part.strip()
    ]
    kernel = {"name": "python3", "display_name": "Python 3", "language": "python"}
    return nbformat.writes(nbformat.v4.new_notebook(cells=cells, metadata={"kernelspec": kernel})) + "\n"


GENERATED = {"api.md": api_page, "commands.md": commands_page, "tutorial.ipynb": notebook}

if __name__ == "__main__":
    for file, make in GENERATED.items():
        (DOCS / file).write_text(make())
