"""Builds dataclasses from parsed JSON, refusing anything that their annotations don't describe."""

import dataclasses
import functools
import math
import types
import typing
from collections.abc import Callable
from typing import Any, Literal, TypeVar

T = TypeVar("T")
_Builder = Callable[[Any, str], Any]


def build(kind: type[T], value: Any, where: str) -> T:
    """Raises ValueError, naming the key. Whole numbers must be in 0 .. 2**63."""
    built: T = _builder(typing.cast(Any, kind))(value, where)
    return built


def _expect(holds: bool, value: Any, where: str, expected: str) -> Any:
    if not holds:
        raise ValueError(f"{where} should be {expected}, but is {ascii(value)[:60]}")
    return value


@functools.cache
def _builder(kind: Any) -> _Builder:
    origin, arguments = typing.get_origin(kind), typing.get_args(kind)
    if dataclasses.is_dataclass(kind):
        return _record(kind)
    if origin in (types.UnionType, typing.Union):
        inner = _builder(arguments[0])
        return lambda value, where: None if value is None else inner(value, where)
    if origin is Literal:
        choices = f"one of {', '.join(map(str, arguments))}"
        return lambda value, where: _expect(type(value) in (int, str) and value in arguments, value, where, choices)
    if origin is tuple:
        return _sequence(_builder(arguments[0]), None if arguments[-1] is Ellipsis else len(arguments))
    if origin is dict:
        return _mapping(_builder(arguments[1]))
    if kind is int:
        return lambda value, where: _expect(type(value) is int and 0 <= value < 2**63, value, where, "a count")
    if kind is float:
        return lambda value, where: _expect(type(value) is float and math.isfinite(value), value, where, "a number")
    return lambda value, where: _expect(type(value) is kind, value, where, f"a {kind.__name__}")


def _record(kind: Any) -> _Builder:
    members = {name: _builder(hint) for name, hint in typing.get_type_hints(kind).items()}
    expected = f"an object with the keys {', '.join(members)}"

    def record(value: Any, where: str) -> Any:
        _expect(type(value) is dict and value.keys() == members.keys(), value, where, expected)
        return kind(**{name: member(value[name], f"{where}.{name}") for name, member in members.items()})

    return record


def _sequence(item: _Builder, length: int | None) -> _Builder:
    def sequence(value: Any, where: str) -> Any:
        holds = type(value) is list and length in (None, len(value))
        _expect(holds, value, where, f"a list of {length}" if length else "a list")
        return tuple(item(each, f"{where}[{at}]") for at, each in enumerate(value))

    return sequence


def _mapping(item: _Builder) -> _Builder:
    def mapping(value: Any, where: str) -> Any:
        _expect(type(value) is dict, value, where, "an object")
        return {key: item(each, f"{where}[{key!a}]") for key, each in value.items()}

    return mapping
