"""Which library's step an object is. A class is known by its module and name."""

import functools

from packtool.errors import OptionError, printable

_LIBRARIES = {
    "torchvision.transforms.v2.": "v2",
    "torchvision.transforms.": "v1",
    "timm.data.": "timm",
    "albumentations.": "albumentations",
    "torch.nn.modules.": "torch",
    "packtool.augment.": "own",
}
_CHANGE_NO_RESULT = {
    "__init__", "__repr__", "__str__", "__annotate_func__", "extra_repr", "InitSchema", "get_transform_init_args_names",
}  # fmt: skip


class Untranslatable(Exception):
    """The step must run as itself. Its argument says why."""


def library_of(kind: type) -> str | None:
    return _library_with(str(kind.__module__))


@functools.cache
def _library_with(module: str) -> str | None:
    return next((name for start, name in _LIBRARIES.items() if module.startswith(start)), None)


def descends_from(given: object, library: str, name: str = "") -> bool:
    """Whatever its own class adds."""
    return any(library_of(kind) == library and name in ("", kind.__name__) for kind in type(given).__mro__)


def librarys_class(given: object) -> type | None:
    """The one that it behaves as: its own, or the base of a subclass that only sets arguments."""
    kind, own = _base_of(type(given)), getattr(given, "__dict__", {})
    if kind is None or own.get("_forward_hooks") or own.get("_forward_pre_hooks"):
        return None
    return None if any(callable(own[name]) and callable(getattr(kind, name, None)) for name in own) else kind


def _base_of(kind: type) -> type | None:
    base = next((each for each in kind.__mro__ if library_of(each)), None)
    for each in kind.__mro__[: kind.__mro__.index(base)] if base else ():
        for name in vars(each).keys() - _CHANGE_NO_RESULT - {"__dict__", "__weakref__"}:
            value = getattr(each, name, None)
            if (callable(value) or isinstance(value, property)) and value != getattr(base, name, None):
                return None
    return base


def origin(given: object) -> tuple[str | None, str]:
    """The library and the name of the class that it behaves as."""
    kind = librarys_class(given)
    return (library_of(kind), kind.__name__) if kind else (None, type(given).__name__)


def name_of(given: object) -> str:
    return printable(str(getattr(given, "__name__", type(given).__name__)))


def refusal(given: object, cause: str, remedy: str) -> OptionError:
    return OptionError(f"The step {name_of(given)} can't be used: {cause}. {remedy}")
