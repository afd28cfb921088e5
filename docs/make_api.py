"""Write api.md from the docstrings. Run it with `./dev api`."""

import inspect
import pkgutil
import re
from importlib import import_module
from pathlib import Path
from textwrap import dedent

import fastboost

PAGE = Path(__file__).with_name("api.md")
TABLES = {"Parameters", "Other Parameters", "Attributes", "Returns", "Yields", "Raises"}


def is_ours(thing):
    return (getattr(thing, "__module__", None) or "").split(".")[0] == "fastboost"


def public_objects():
    """By the name that users import. A module without `__all__` offers what it defines."""
    names = [info.name for info in pkgutil.iter_modules(fastboost.__path__) if info.name[0] != "_"]
    for module in [fastboost, *(import_module(f"fastboost.{name}") for name in sorted(names))]:
        defined = [
            name
            for name, thing in vars(module).items()
            if name[0] != "_" and getattr(thing, "__module__", None) == module.__name__
        ]
        for name in getattr(module, "__all__", defined):
            if callable(thing := getattr(module, name)):
                yield f"{module.__name__}.{name}", thing


def public_members(cls):
    """Our documented methods and properties. scikit-learn's text changes with its version."""
    members = {}
    for base in filter(is_ours, reversed(cls.__mro__)):
        for name, member in vars(base).items():
            function = getattr(member, "fget", None) or getattr(member, "func", member)
            function = inspect.unwrap(getattr(function, "fn", function))  # fn: `available_if`
            if name[0] != "_" and inspect.isfunction(function) and is_ours(function):
                is_property = hasattr(member, "fget") or hasattr(member, "func")
                title = name if is_property else name + signature(function)
                if text := function.__doc__ or members.get(name, ("", ""))[1]:
                    members[name] = title, text
    return [members[name] for name in sorted(members)]


def signature(function):
    parameters = [
        parameter.replace(annotation=parameter.empty)
        for parameter in inspect.signature(function).parameters.values()
        if parameter.name not in ("self", "cls")
    ]
    return str(inspect.Signature(parameters))


def table(heading, body):
    rows = [f"| {heading} | Type | Meaning |", "|---|---|---|"]
    for entry in re.split(r"\n(?=\S)", body):
        head, _, meaning = entry.partition("\n")
        name, _, kind = head.partition(" : ")
        cells = (
            " ".join(cell.split()).replace("|", r"\|") for cell in (f"`{name}`", kind, meaning)
        )
        rows.append(f"| {' | '.join(cells)} |")
    return "\n".join(rows)


def markdown(docstring):
    """From numpydoc's format."""
    summary, *sections = re.split(r"^(.+)\n-{3,}\n", inspect.cleandoc(docstring or ""), flags=re.M)
    parts = [summary.strip()]
    for heading, body in zip(sections[::2], sections[1::2], strict=True):
        body = dedent(body).strip()
        if heading in TABLES:
            parts.append(table(heading, body))
        else:
            parts += [f"**{heading}**", f"```pycon\n{body}\n```" if ">>>" in body else body]
    return "\n\n".join(parts)


def link(name):
    return f"[{name}](#{name.replace('.', '').lower()})"


def render():
    objects = dict(public_objects())
    parts = [
        "# API reference",
        "`./dev api` writes this page from the docstrings. Estimators also have scikit-learn's\n"
        "`get_params`, `set_params` and metadata routing.",
        "\n".join(f"- {link(name)}" for name in objects),
    ]
    described_in = {}
    for name, thing in objects.items():
        parts.append(f"## {name}")
        if not inspect.isclass(thing):
            parts += [f"`{thing.__name__}{signature(thing)}`", markdown(thing.__doc__)]
            continue
        parts.append(markdown(thing.__doc__))
        shared = {}
        for title, text in public_members(thing):
            owner = described_in.setdefault((title, inspect.cleandoc(text)), name)
            if owner == name:
                parts += [f"### `{title}`", markdown(text)]
            else:
                shared.setdefault(owner, []).append(f"`{title.partition('(')[0]}`")
        parts += [f"As in {link(owner)}: {', '.join(names)}." for owner, names in shared.items()]
    return "\n\n".join(filter(None, parts)) + "\n"


if __name__ == "__main__":
    PAGE.write_text(render(), encoding="utf-8")
