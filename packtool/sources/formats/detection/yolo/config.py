"""Ultralytics' data.yaml."""

import re
from typing import Any, NamedTuple

import yaml

from packtool.errors import SourceError, printable, some
from packtool.images.tiff import BANDS_REMEDY
from packtool.sources.files.listing import listing
from packtool.sources.files.text import Malformed, read_text
from packtool.sources.options import SourceOptions
from packtool.sources.report import Report, ignoring
from packtool.storage.place import Place

EXTENSIONS = (".yaml", ".yml")
MAX_BYTES = 4 << 20
_SPLIT_KEYS = {
    "train": "train",
    "val": "val",
    "validation": "val",
    "valid": "val",
    "test": "test",
    "minival": "minival",
}
_NOTHING = ("", "~", "null", "Null", "NULL", "None")


class Conflict(SourceError):
    """A folder's YAML files name different classes."""


class Config(NamedTuple):
    """`splits` has each split's folders or lists, as written. `keypoint_shape` is kpt_shape, or has 0 points."""

    file: Place
    path: str
    splits: dict[str, list[str]]
    names: list[str]
    keypoint_shape: tuple[int, int]
    channels: str
    flip_idx: Any  # as written, since it matters only if keypoints are kept
    is_roboflows: bool  # which names a test split whether it has one or not


def read(file: Place) -> Config:
    try:
        content = yaml.load(read_text(file, MAX_BYTES), yaml.BaseLoader)  # all text, so "no" stays a name
    except (yaml.YAMLError, RecursionError, Malformed) as error:
        raise SourceError(f"{file} is not YAML: {printable(' '.join(str(error).split()))}.") from None
    keys = {key: value for key, value in content.items() if value not in _NOTHING} if isinstance(content, dict) else {}
    splits: dict[str, list[str]] = {}
    for key, split in _SPLIT_KEYS.items():
        entries = keys.get(key, [])
        entries = entries if isinstance(entries, list) else [entries]
        if entries and all(isinstance(each, str) for each in entries):
            splits.setdefault(split, entries)
        elif any(isinstance(each, list) for each in entries) and "names" in keys:
            raise SourceError(f"{file}, key {key}: it should be a path or a list of paths, and has a list in a list.")
    path, count = keys.get("path", ""), _text(file, keys, "nc", "")
    if splits and re.fullmatch(r"\d{1,6}", count, re.ASCII):  # a model's YAML file has an nc too, and no splits
        keys.setdefault("names", list(map(str, range(int(count)))))
    channels = _text(file, keys, "channels", "3") if splits or "names" in keys else "3"
    is_roboflows = "roboflow" in keys or splits.get("test") == ["../test/images"]
    home, names, shape = path if isinstance(path, str) else "", _names(file, keys), _keypoint_shape(file, keys)
    return Config(file, home, splits, names, shape, channels, keys.get("flip_idx"), is_roboflows)


def _text(file: Place, keys: dict[str, Any], key: str, default: str) -> str:
    """Types are checked before anything is spelled out, since a few aliases can stand for gigabytes."""
    if not isinstance(value := keys.get(key, default), str):
        raise SourceError(f"{file}, key {key}: it should be a number.")
    return value


def _is_flat(value: Any) -> bool:
    return isinstance(value, list) and all(isinstance(each, str) for each in value)


def _names(file: Place, keys: dict[str, Any]) -> list[str]:
    names = keys.get("names", [])
    if isinstance(names, dict) and all(re.fullmatch(r"\d{1,6}", key, re.ASCII) for key in names):
        by_number = {int(key): name for key, name in names.items()}
        names = [by_number.get(number, str(number)) for number in range(max(by_number, default=-1) + 1)]
    if not _is_flat(names):
        raise SourceError(f"{file}, key names: it should be a list of class names.")
    return list(names)


def _keypoint_shape(file: Place, keys: dict[str, Any]) -> tuple[int, int]:
    shape = keys.get("kpt_shape", ["0", "2"])
    if not _is_flat(shape) or not re.fullmatch(r"\d{1,5} [23]", " ".join(map(str, shape)), re.ASCII):
        raise SourceError(f"{file}, key kpt_shape: it should be a count of points and then 2 or 3, such as [17, 3].")
    count, width = " ".join(shape).split()
    return int(count), int(width)


def partners(config: Config) -> list[int]:
    """Empty without a flip_idx."""
    written = config.flip_idx or []
    count = config.keypoint_shape[0] or len(written)
    if written and (not _is_flat(written) or sorted(map(str, written)) != sorted(map(str, range(count)))):
        raise SourceError(
            f"{config.file}, key flip_idx: it should have each number from 0 to {count - 1} once. Mend it, or pass "
            "--flip-idx."
        )
    return list(map(int, written))


def adopt(config: Config, options: SourceOptions, report: Report) -> Config:
    """Call this for the one that is obeyed."""
    report.use(config.file)
    if config.channels not in ("1", "3") and options.color != "all":
        raise SourceError(
            f"{config.file} says that its images have {printable(config.channels)} bands. {BANDS_REMEDY}."
        )
    return config


def in_folder(folder: Place, report: Report) -> Config | None:
    """The folder's one YAML file that describes a dataset. Among several that differ, only data.yaml stands out."""
    found = []
    for name in listing(folder, report.options)[1]:
        if name.lower().endswith(EXTENSIONS):
            try:
                config = read(folder / name)
            except SourceError:
                if name.lower().startswith("data"):
                    raise
                continue
            found += [config] if config.names or (config.splits and name.lower().startswith("data")) else []
    usual = [each for each in found if each.file.name.lower() in ("data.yaml", "data.yml")]
    chosen = next(iter(usual or found), None)
    others = [each for each in found if chosen and (each.names, each.splits) != (chosen.names, chosen.splits)]
    if chosen is None or not others:
        return chosen
    names = [each.file.name for each in (chosen, *others)]
    if usual:
        report.note(f"{chosen.file} is obeyed, and not {some(names[1:])}. To obey another, name it as SRC.")
        return chosen
    if any(each.names != chosen.names for each in others):
        raise Conflict(f"{folder} has YAML files that differ: {some(names)}. Name one as SRC.")
    report.doubt(
        f"{some(names)} give different splits. Name one of them as SRC.",
        {f"To obey {printable(names[0])}": ignoring(*names[1:])},
    )
    return chosen._replace(splits={})
