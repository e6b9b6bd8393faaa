"""Every option of a conversion, declared once. The command line is built from this."""

import dataclasses
import functools
import math
import os
import re
import shlex
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any

from packtool.amounts import parse_bytes
from packtool.errors import OptionError, one_of, whole_number
from packtool.sources.formats import AUTO, FORMATS
from packtool.sources.options import SourceOptions, flag_of, option
from packtool.sources.vocabulary import is_a_role_name
from packtool.stores import STORES, store_named
from packtool.write import target_options

_MAX_SIDE = 1 << 24
_RANGES = {
    "resize": (1, _MAX_SIDE),
    "crop": (1, _MAX_SIDE),
    "quality": (1, 100),
    "shuffle": (0, 2**63 - 1),
    "workers": (1, 4096),
    "max_pixels": (1, 2**62),
}
_CONFLICTS = (
    ("role", "images"),
    ("size", "resize"),
    ("size", "crop"),
    ("shrink_only", "size"),
    ("shrink_only", "crop"),
    ("normalize", "mean"),
    ("repair", "overwrite"),
    ("repair", "dry_run"),
    ("append", "overwrite"),
    ("append", "repair"),
)
_NEEDS = (("mean", "std"), ("std", "mean"), ("fit", "size"), ("discard", "overwrite"), ("changed", "append"))
HOW_IT_RUNS = (
    "on_error", "on_doubt", "workers", "engine", "address", "dry_run", "overwrite", "append", "repair", "quiet",
    "discard",
    "changed", "duplicates",
)  # fmt: skip


@dataclass(frozen=True, kw_only=True)
class Options(SourceOptions):
    """None means "not given", so that a preset, --like or the source can decide."""

    resize: int | None = option("Resize the short side to N and keep the aspect, as torchvision's Resize(N).", "N")
    shrink_only: bool = option("With --resize: leave an image as it is if it is smaller already.", default=False)
    crop: int | None = option("Store only the centre N x N, after any --resize.", "N")
    size: Any = option("Resize every image to this height and width, such as 480x640.", "HxW")
    fit: str | None = option(
        "How an image fills --size: stretched (the default), or whole on black.", ("stretch", "pad")
    )
    interpolation: str | None = option(
        "The filter, antialiased as Pillow's. Default: bilinear.", ("bilinear", "bicubic")
    )
    fast_decode: bool = option(
        "Decode a JPEG at a half, a quarter or an eighth, where its sides divide by that and it is then still halved. "
        "Pixels differ from Pillow's by about half a level on average, and at sharp edges by up to about 20.",
        default=False,
    )
    dtype: Any = option(
        "Whole numbers are normalised as they are read, and floats are stored normalised. Default: uint8, but with "
        "--color all the source's own.",
        ("uint8", "uint16", "int16", "float16", "float32"),
    )
    nodata: Any = option(
        "With --color all, 16 bits or depth: the value of pixels without a measurement. Default: what a GeoTIFF "
        "declares.",
        "NUMBER|none",
    )
    normalize: Any = option(
        "The mean and std: ImageNet's, this dataset's own, or none (pixels in 0..1). "
        "Default: imagenet, but unit for gray images and for detection, and measured for --color all and 16 bits.",
        ("imagenet", "measured", "unit"),
    )
    mean: Any = option(
        "A mean of your own, in units of 0..1: one number, or one for each channel. For 16 bits or floats, "
        "it may be in the values' own units.",
        "R,G,B",
    )
    std: Any = option("The standard deviation that goes with --mean.", "R,G,B")
    like: str | os.PathLike[str] | None = option(
        "Take classes, geometry and statistics from this training pack.", "PACK"
    )
    exif: str | None = option(
        "Whether to turn images upright as their EXIF says. Default: ignore, as torchvision does.", ("apply", "ignore")
    )
    boxes_on: str | None = option(
        "For images with an EXIF rotation: whether boxes or masks were drawn on the stored picture or the upright "
        "one. Needed only where the labels leave doubt.",
        ("stored", "upright"),
        kinds=(
            "detection",
            "segmentation",
            "anomaly",
            "pairs",
            "parquet",
            "webdataset",
            "tfrecord",
            "python",
            "dataset",
        ),
    )
    background: Any = option(
        "The colour behind transparent pixels, such as white or #808080. Default: alpha is dropped.", "COLOUR"
    )
    input_range: str | None = option(
        "What black and white are, such as 0-1 or, for 12 bits in a 16-bit file, 0-4095. For arrays that are "
        "normalised already: normalized.",
        "LOW-HIGH",
    )
    store: str | None = option(" ".join(f"{name} {merit}." for name, merit in STORES.items()), tuple(STORES))
    quality: int | None = option("The quality for --store jpeg, from 1 to 100. Default: 90.", "N")
    subsampling: str | None = option(
        "For --store jpeg: chroma at half size (420, the default), or at full size.", ("420", "444")
    )
    shard_size: int | str = option("About how large each file of images is.", "SIZE", "256MB")
    workers: int | None = option("How many images are worked on at once. Default: one for each usable core.", "N")
    engine: str = option("Run on this machine, or on a Ray cluster.", ("local", "ray"), "local")
    address: str | None = option("The Ray cluster's address. Without it, a local Ray is started.", "ADDRESS")
    dry_run: bool = option("Only say how large the pack would be, and how long it would take.", default=False)
    overwrite: bool = option("Replace the pack at OUT. It stays whole until the new one is.", default=False)
    discard: Any = option(
        "With --overwrite: consent to lose the splits that the source lacks, the pack's edits (relabels, drops and "
        "appends), or both.",
        "splits,edits",
    )
    append: bool = option("Add to the pack at OUT the samples that it lacks.", default=False)
    changed: str | None = option(
        "With --append: what becomes of a sample whose image, labels or name differ from the pack's. The source's "
        "replaces it, the pack's is kept, or the source's is added beside it. Default: stop.",
        ("replace", "keep", "add"),
    )
    duplicates: str | None = option(
        "For images that are the same in the training split and another: keep them, or drop them from training. "
        "Default: stop if they are over 5% of a labelled split.",
        ("keep", "drop"),
    )
    repair: bool = option("Rebuild only the damaged files of the pack at OUT.", default=False)
    quiet: bool = option("Show no progress bar and no summary.", default=False)

    @property
    def shard_bytes(self) -> int:
        return parse_bytes("--shard-size", self.shard_size)

    @property
    def keeps_bands(self) -> bool:
        """Values are measurements, and not a picture's colours."""
        return (self.color == "all" or self.dtype in ("uint16", "int16")) and self.input_range != "normalized"

    def given(self) -> dict[str, Any]:
        """The options that differ from their defaults."""
        values = ((each, getattr(self, each.name)) for each in dataclasses.fields(self))
        return {each.name: value for each, value in values if value is not None and value != each.default}

    def command(self, *arguments: str) -> str:
        """The command line with these options."""
        words = ["packtool", "convert", *arguments]
        for name, value in self.given().items():
            text = ("x" if name == "size" else ",").join(map(str, value)) if isinstance(value, tuple) else str(value)
            for line in text.split("\n") if name in ("ignore", "role") else [text]:
                words += [flag_of(name)] if value is True else [flag_of(name), line]
        return shlex.join(words)


def takes(kind: str, names: Iterable[str]) -> bool:
    """Whether all these options go with a kind of source."""
    kinds = {each.name: each.metadata["kinds"] for each in dataclasses.fields(Options)}
    return kind == AUTO or all(not kinds[name] or kind in kinds[name] for name in names)


def checked(kind: str, given: dict[str, Any]) -> Options:
    """Options from the command line or from Python, in one spelling. `kind` is "python" for a Writer."""
    fields = {each.name: each for each in dataclasses.fields(Options)}
    given = {"with_" if name == "with" else name: value for name, value in given.items() if value is not None}
    if isinstance(given.get("normalize"), list | tuple) and len(given["normalize"]) == 2 and "mean" not in given:
        given["mean"], given["std"] = given.pop("normalize")
    for name, value in given.items():
        if name not in fields:
            raise OptionError(f"There is no option {name}. The options are {', '.join(fields)}.")
        kinds = fields[name].metadata["kinds"]
        if value is not False and not takes(kind, [name]):
            others = ", ".join(each for each in kinds if each in FORMATS)
            remedy = " Name the masks with --masks." if (name, kind) == ("labels", "segmentation") else ""
            raise OptionError(f"{flag_of(name)} is not for {kind}: it goes with {others}.{remedy}")
        given[name] = _value(name, value, fields[name].metadata["value"])
    for one, other in _CONFLICTS:
        if given.get(one) and given.get(other):
            raise OptionError(f"{flag_of(one)} and {flag_of(other)} don't go together. Give one of them.")
    for one, other in _NEEDS:
        if one in given and given.get(other, False) is False:
            raise OptionError(f"{flag_of(one)} needs {flag_of(other)}.")
    options = Options(**given)
    _check_together(kind, options)
    return options


def check_nodata(options: Options, may_have_depth: bool) -> None:
    is_of_a_pack = options.like or options.append or options.repair
    if options.nodata is not None and not (options.keeps_bands or is_of_a_pack or may_have_depth):
        raise OptionError("--nodata needs --color all, --dtype uint16 or a role of depth.")


def _check_together(kind: str, options: Options) -> None:
    store = store_named(options.store or "raw")
    if options.quality is not None and not store.default_quality:
        raise OptionError("--quality needs --store jpeg.")
    if options.subsampling and options.store != "jpeg":
        raise OptionError("--subsampling needs --store jpeg.")
    if not store.is_plain and options.dtype not in (None, "uint8"):
        raise OptionError(f"--store {options.store} holds uint8 alone, so it can't go with a float --dtype or uint16.")
    check_nodata(options, may_have_depth=kind == "python" or takes(kind, ["role"]))
    if kind == "detection" and options.flip_idx and not (options.keeps("keypoints") or options.append):
        raise OptionError("--flip-idx needs --with keypoints.")
    if options.input_range == "normalized" and options.dtype in ("uint16", "int16"):
        raise OptionError("--input-range normalized is for floats, and can't go with 16 bits.")
    if options.is_given("split_column") and kind in ("webdataset", "tfrecord", "dataset"):
        raise OptionError(f"--split-column can only be none for {kind}, whose splits must be apart already.")
    if options.address is not None and options.engine != "ray":
        raise OptionError("--address needs --engine ray.")


def _value(name: str, value: Any, form: str | tuple[str, ...]) -> Any:
    flag = flag_of(name)
    if isinstance(form, tuple):
        return one_of(flag, str(getattr(value, "__name__", value)).removeprefix("torch."), form)
    if form in ("N", "SEED"):
        return whole_number(flag, value, *_RANGES.get(name, (1,)))
    if form == "SIZE":
        parse_bytes(flag, value)
        return value
    if form == "HxW":
        sides = value
        if isinstance(value, str) and re.fullmatch(r"\d{1,9}(?:\s*[xX\u00d7,]\s*\d{1,9})?", value.strip()):
            sides = [int(side) for side in re.findall(r"\d+", value)]
        sides = sides if isinstance(sides, list | tuple) else [sides]
        if len(sides) not in (1, 2) or isinstance(sides[0], str):
            raise OptionError(f"{flag} must be a height and a width, such as 480x640, not {value!r}.")
        return whole_number(flag, sides[0], 1, _MAX_SIDE), whole_number(flag, sides[-1], 1, _MAX_SIDE)
    if form == "R,G,B":
        try:
            words = re.findall(r"[^\s,()\[\]]+", value) if isinstance(value, str) else value
            return tuple(float(word) for word in (words if hasattr(words, "__len__") else [value]))
        except (TypeError, ValueError):
            raise OptionError(f"{flag} must be numbers such as 0.485,0.456,0.406, not {value!r}.") from None
    if form == "LOW-HIGH":
        text = "-".join(map(str, value)) if isinstance(value, list | tuple) else str(value)
        return text if text == "normalized" else "{:.12g}-{:.12g}".format(*bounds_of(text))
    if form == "VALUE":
        return _missing_value(flag, value)
    if form in target_options.CHECKS:
        return target_options.CHECKS[form](flag, value)
    if form == "NAME=WHERE":
        return _roles(flag, value)
    if form == "COLOUR":
        return _colour(flag, value)
    if not form:
        return bool(value)
    if name == "columns" and isinstance(value, list | tuple):
        return ",".join(map(str, value)) or "none"
    if name == "classes" and not isinstance(value, str | os.PathLike) and hasattr(value, "__iter__"):
        return tuple(map(str, value))
    if not isinstance(value, str | os.PathLike):
        raise OptionError(f"{flag} must be text or a path, not {value!r}.")
    return os.fspath(value)


@functools.lru_cache(16)
def bounds_of(text: str) -> tuple[float, float]:
    """Black and white, from text such as 0-4095 or -1000-3000."""
    number = r"\s*(-?\d{1,15}(?:\.\d{0,20})?(?:e[+-]?[01]?\d)?)\s*"
    found = re.fullmatch(f"{number}-{number}", text, re.ASCII)
    if not found or float(found[2]) - float(found[1]) < 1e-9 * max(abs(float(found[1])), 1):
        raise OptionError(
            f"--input-range must be LOW-HIGH with the lower first, such as 0-4095, or normalized, not {text[:40]!r}."
        )
    return float(found[1]), float(found[2])


def _missing_value(flag: str, value: Any) -> str:
    try:
        number = float(value)
    except (TypeError, ValueError, OverflowError):
        number = math.inf
    if abs(number) > 1e38:
        raise OptionError(f"{flag} must be a number or nan, not {str(value)[:40]!r}.")
    return str(number)


def _roles(flag: str, value: Any) -> str:
    """One on each line, as a manifest records them, with `image` first."""
    if isinstance(value, Mapping):
        lists = ((name, where if isinstance(where, list | tuple) else [where]) for name, where in value.items())
        value = [f"{name}={each}" for name, where in lists for each in where]
    given = value if isinstance(value, list | tuple) else [value]
    roles = [line.partition("=")[::2] for each in given for line in str(each).splitlines()]
    for name, where in roles:
        if not where:
            raise OptionError(f"{flag} must be a name and where its images are, such as image=LR, not {name!r}.")
        if name != "image" and not is_a_role_name(name):
            raise OptionError(
                f"{flag} can't call a role {name!r}. A name has letters, digits and _, and is none of a pack's own "
                "fields, such as label, name or mask."
            )
    names = {name for name, _ in roles}
    if "image" not in names or len(names) < 2:
        raise OptionError(
            f"{flag} must be given for image and at least one more, as in {flag} image=LR {flag} target=HR."
        )
    return "\n".join(dict.fromkeys(map("=".join, sorted(roles, key=lambda each: each[0] != "image"))))


def _colour(flag: str, value: Any) -> tuple[int, ...]:
    from PIL import ImageColor

    text = ",".join(map(str, value)) if isinstance(value, list | tuple) else str(value)
    try:
        colour: tuple[int, ...] = ImageColor.getrgb(f"rgb({text})" if "," in text and "(" not in text else text)[:3]
    except ValueError:
        colour = ()
    if not colour or max(colour) > 255:
        raise OptionError(f"{flag} must be a colour such as white, #808080 or 128,128,128, not {value!r}.")
    return colour
