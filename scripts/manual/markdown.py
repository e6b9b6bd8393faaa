"""Docstrings, signatures and commands as Markdown. A docstring is Markdown already, but for its `Args:`."""

import inspect
import re
import textwrap
from collections.abc import Iterable, Iterator
from typing import Any

import typer

from packtool.cli.help import Command

_PRIVATE = "_", "assigned", "reset", "on_epoch"  # the others are for packtool or a framework to call


def table(headings: list[str], rows: Iterable[Iterable[str]]) -> str:
    cells = [headings, ["---"] * len(headings), *rows]
    return "\n".join("| " + " | ".join(cell.replace("|", "&#124;") for cell in row) + " |" for row in cells)


def in_code(names: Iterable[str]) -> str:
    return ", ".join(f"`{name}`" for name in names)


def prose(thing: object) -> str:
    """Its docstring, up to its arguments."""
    return inspect.cleandoc(thing.__doc__ or "").partition("\n\nArgs:\n")[0]


def in_one_line(thing: object) -> str:
    return " ".join(prose(thing).split())


def arguments(thing: object) -> dict[str, str]:
    listed = inspect.cleandoc(thing.__doc__ or "").partition("\n\nArgs:\n")[2]
    return dict(re.findall(r"^    (\w+): (.*)", re.sub(r"\n {8}", " ", listed), re.M))


def call(name: str, thing: Any) -> str:
    """Its signature, without types and without private arguments."""
    parameters = [
        each.replace(annotation=each.empty)
        for each in inspect.signature(thing).parameters.values()
        if each.name not in ("self", "cls", "unknown") and not each.name.startswith("_")
    ]
    return name + str(inspect.Signature(parameters)).replace("'", '"')


def definition(name: str, thing: Any, level: int) -> Iterator[str]:
    """A class or a function. Of a subclass, only what it adds is described."""
    yield f"{'#' * level} {name}"
    base = thing.__mro__[1] if inspect.isclass(thing) else object
    own = {key: text for key, text in arguments(thing).items() if arguments(base).get(key) != text}
    if not inspect.isclass(thing) or "__init__" in vars(thing):
        signature = call(name.rpartition(".")[2], thing)
        yield "```text\n" + textwrap.fill(signature, 100, subsequent_indent="    ", break_long_words=False) + "\n```"
    yield prose(thing)
    if own:
        yield table(["Argument", "Meaning"], ([f"`{key}`", text] for key, text in own.items()))


def members(name: str, kind: type, level: int) -> Iterator[str]:
    """The public attributes and methods that a class describes itself."""
    public = {key: getattr(each, "__func__", each) for key, each in vars(kind).items() if not key.startswith(_PRIVATE)}
    described = {key: each for key, each in public.items() if hasattr(each, "__get__") and each.__doc__}
    if attributes := [[f"`{key}`", in_one_line(each)] for key, each in described.items() if not callable(each)]:
        yield table(["Attribute", "Meaning"], attributes)
    for key, method in described.items():
        if callable(method):
            yield from definition(f"{name}.{key}", method, level)


def _with_flags_in_code(text: str) -> str:
    """Help is plain text, in which a * or a \\ means itself."""
    return re.sub(r"--[a-z][a-z-]*|'[^' ]*\*[^' ]*'|\b__\w+__", r"`\g<0>`", text)


def _option(option: Any) -> list[str]:
    default = "" if option.default is None or option.is_flag else f" Default: {option.default}."
    values = " or ".join(f"`{each}`" for each in option.metavar.split("|")) if option.metavar else ""
    return [in_code(option.opts), values, _with_flags_in_code(option.help) + default]


def command(name: str, given: Command) -> Iterator[str]:
    context = typer.Context(given)
    yield f"## {name}"
    yield f"```text\npacktool {name} {' '.join(given.collect_usage_pieces(context))}\n```"
    yield _with_flags_in_code(inspect.cleandoc(given.help or "").partition("\n\n\b")[0])
    yield table(["Argument", "Meaning"], ([f"`{each.metavar}`", each.help] for each in given.arguments()))
    for topic, options in (topics := given.topics(context)).items():
        yield from [f"### {topic}"] * (len(topics) > 1)
        yield table(["Option", "Value", "Meaning"], (_option(each) for each in options if each.name != "help"))
