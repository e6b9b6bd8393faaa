"""What each key of a record is, in Parquet, WebDataset and TFRecords. The first records of a few files decide.

- The image is the one key with encoded images, or among several `image` or `img`, or `--images`. Keys that are named as
  a pair are roles. Other images, such as masks, are left out.
- The label is `label`, `labels` or `fine_label`; else the one `ClassLabel`; else `class`, `category`, `target` or the
  like; or `--label-column`, which takes several keys for a vector.
- **-1 means unlabelled**, as in Hugging Face's test splits, and a null label becomes -1. A record that lacks the
  label's key is a bad sample, unless `--missing-label` gives its value.
- All other numbers, lists of numbers and text are fields. A missing number is NaN, or among ids too long for a float,
  -1. A list of texts becomes the lines of one. In a name, `/` becomes `_`.
- Nested and binary values are left out. So are keys such as `bbox`, which would not follow a resize, and keys that the
  first records lack. `--columns` keeps those last two kinds.
- Hugging Face's column `objects` makes a detection pack. Its boxes are a corner and a size if they can't be corners, or
  as their `area` shows. Otherwise `--box-format` is asked for.
"""

import re
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from packtool.arrays import Array
from packtool.errors import OptionError, SampleError, SourceError, printable, some
from packtool.images import traits
from packtool.images.decode import looks_like_an_image
from packtool.pack import IMAGE
from packtool.sources.files import depth_files
from packtool.sources.layout import roles
from packtool.sources.names import composed
from packtool.sources.options import SourceOptions
from packtool.sources.report import Report
from packtool.sources.splits import ClassName, Sample, check_record_size
from packtool.sources.tables import record_roles
from packtool.sources.tables.objects import KEY, Objects, objects_of
from packtool.sources.tables.record_fields import RowField, field_for
from packtool.sources.tables.record_labels import UNLABELLED, RowLabel, label_for
from packtool.sources.tables.sheet import plain
from packtool.sources.tables.table import Table, field_name
from packtool.sources.vocabulary import is_named_as_labels

_IMAGE_KEYS = ("image", "img", "imageencoded", "pixelvalues")
_NOT_THE_IMAGE = re.compile("mask|label|annot|seg|depth")
_GEOMETRY = re.compile(r"(?<![a-z])(?:b?box(?:es)?|polygons?|keypoints|[xy]_?(?:min|max))(?![a-z])")


@dataclass(frozen=True)
class Declared:
    """What a format itself says of its keys."""

    images: Collection[str] = ()
    label: str | None = None
    class_name_key: str | None = None  # it names the class that `label` numbers
    classes: Mapping[str, Sequence[str]] = field(default_factory=dict)  # of each key that holds classes' indices
    examples: Mapping[str, Any] = field(default_factory=dict)  # a value of each key's type, if it has a schema
    field_names: Mapping[str, str] = field(default_factory=dict)
    used: Collection[str] = ()  # in some other way, such as for the samples' names
    needless: Collection[str] = ()  # left out without a warning, unless --columns names them
    has_boxes: bool = False  # the label is a list, with a class for each box
    is_labelled_elsewhere: bool = False  # so no key is the label


@dataclass(frozen=True)
class RowLayout:
    """Makes a sample of a row. `keys` are all that were seen."""

    image: str
    label: RowLabel | None
    fields: tuple[RowField, ...]
    keys: tuple[str, ...]
    limit_bytes: int = field(repr=False)
    objects: Objects | None = None
    roles: Mapping[str, str] = field(default_factory=dict)  # the keys of the images after the first

    def __call__(self, values: dict[str, Any]) -> Sample:
        image, others = (
            self._image(values, self.image),
            {role: self._image(values, key) for role, key in self.roles.items()},
        )
        found = [traits.LOST_VALUES + key[:80] for key in sorted(values.keys() - self.keys)[:20]]
        fields = {each.name: each.of(values.get(each.key)) for each in self.fields}
        for each in (each for each in self.fields if each.is_guessed and type(values.get(each.key)) in (int, float)):
            found.append(traits.NUMBER_AS_TEXT + each.name)
        if self.label:
            fields = {"label": (label := self.label.of(values)), **fields}
            found += [traits.UNLABELLED] if type(label) is int and label == UNLABELLED else []
        if self.objects:
            boxes, labels = self.objects(values)
            own = (
                [ClassName(-1, composed(name).strip()) for name in labels]
                if self.objects.are_named
                else np.array(labels, np.int64)
            )
            fields = {"boxes": boxes, "label": own, **fields}
        return Sample(image, fields, traits=tuple(found), roles=others)

    def _image(self, values: dict[str, Any], key: str) -> bytes | Array:
        if key not in values:
            raise SampleError(f"it has no {printable(key)}, only {some(list(values), 8) or 'a name'}")
        image, noun = values[key], printable(key) if self.roles else "image"
        if isinstance(image, dict):  # Hugging Face's
            if image.get("bytes") is None and image.get("path"):
                raise SampleError(f"its {noun} is only the path {printable(image['path'])}, and was not embedded")
            image = image.get("bytes")
        if not isinstance(image, bytes | np.ndarray):
            raise SampleError(f"its {noun} is {'null' if image is None else printable(repr(image)[:40])}")
        check_record_size(len(image) if isinstance(image, bytes) else image.nbytes, self.limit_bytes)
        if not self.roles:
            return image
        return depth_files.image_in(image) if isinstance(image, bytes) else depth_files.as_an_image(image)

    def facts(self, declared: Declared) -> dict[str, Any]:
        """What a `Source` says of its images and its labels."""
        depth = roles.depth_among({IMAGE: self.image, **self.roles})
        return self._label_facts(declared) | ({"roles": list(self.roles), "depth_roles": depth} if self.roles else {})

    def _label_facts(self, declared: Declared) -> dict[str, Any]:
        if self.objects:
            classes = declared.classes.get(f"{KEY}.{self.objects.label_key}")
            return {
                "detection": True,
                "boxes_on": "upright",
                "has_class_names": self.objects.are_named,
                "classes": classes,
            }
        if not self.label:
            return {}
        return {
            "has_class_names": self.label.form in ("name", "names") or bool(self.label.name_key),
            "is_multi_label": self.label.form in ("numbers", "names") and not declared.has_boxes,
            "classes": self.label.keys if len(self.label.keys) > 1 else declared.classes.get(self.label.keys[0]),
            "label_key": self.label.keys[0],
        }


def layout_of(
    rows: Sequence[dict[str, Any]], declared: Declared, options: SourceOptions, report: Report, where: object
) -> RowLayout:
    """From the first rows. Its choices and what it leaves out go into the report."""
    keys = dict.fromkeys([*declared.examples, *(key for row in rows for key in row)])
    seen = {key: [row.get(key) for row in rows] for key in keys}
    images = [key for key in seen if key in declared.images or any(map(_is_image, seen[key]))]
    key_of = record_roles.keys_of_roles(seen, images, options, report, where)
    images += [key for key in key_of.values() if key not in images]
    image = key_of.pop(IMAGE, None) or _image_key(seen, images, options, where)
    is_wanted = KEY in seen and not (
        options.is_literal or declared.has_boxes or options.label_column in ("none", *seen)
    )
    if objects := objects_of(rows, report, where) if is_wanted else None:
        declared = replace(declared, used=[*declared.used, KEY], is_labelled_elsewhere=True)
    label_keys = (
        []
        if objects
        else _label_keys(
            {key: seen[key] for key in seen if key not in images}, declared, options.label_column, report, where
        )
    )
    label = _label(label_keys, seen, declared, options, where) if label_keys else None
    taken = {image, *key_of.values(), *label_keys, *declared.used, label.name_key if label else None}
    listed = _listed_columns(seen, declared, report, where)
    fields = []
    for key in dict.fromkeys([*(key for key in seen if key not in taken), *(listed or ())]):
        name, values = _field_name(key, declared, seen), seen.get(key, [])
        name = f"source_{name}" if name in key_of else name
        if not options.split_column:
            _refuse_mixed_splits(key, values, where)
        is_wanted = key not in declared.needless if listed is None else key in listed
        may_be_kept = key not in images and (listed is not None or not _GEOMETRY.search(key.lower()))
        if is_wanted and may_be_kept and (found := field_for(key, name, values, declared.examples.get(key))):
            fields.append(found)
            _tell_of_field(key, declared, report)
        else:
            _leave_out(key, _remedy(key, key in images) if is_wanted else "", report)
            is_a_target = key in images or _GEOMETRY.search(key.lower()) or is_named_as_labels(key) or key == KEY
            if (
                is_wanted
                and is_a_target
                and not (
                    label
                    or key_of
                    or declared.is_labelled_elsewhere
                    or options.label_column
                    or (options.images and key in images)
                )
            ):
                cause = (
                    f"{where} would give a pack without labels, and its column {printable(key)} is not read. "
                    f"{_remedy(key, key in images)}"
                )
                report.doubt(cause, {"For the images alone": ["--label-column", "none"]})
    if key_of:
        roles.tell_of_roles({IMAGE: image, **key_of}, report)
    elif plain(image) not in ("image", "pixels"):
        report.read_as("layout", f"images in {printable(image)}")
    if label:
        named_by = f", with the classes that {printable(label.name_key)} names" if label.name_key else ""
        report.read_as("labels", f"in {'column ' if label_keys[0].isdecimal() else ''}{some(label_keys, 8)}{named_by}")
    if fields:
        names = [each.name if each.name == each.key else f"{each.name} (from {each.key})" for each in fields]
        report.read_as("fields", some(names, 20))
    return RowLayout(image, label, tuple(fields), (*seen, *(listed or ())), options.max_record_bytes, objects, key_of)


def _is_image(value: Any) -> bool:
    value = value.get("bytes") if isinstance(value, dict) else value
    return isinstance(value, bytes) and looks_like_an_image(value)


def _image_key(seen: dict[str, list[Any]], images: list[str], options: SourceOptions, where: object) -> str:
    if options.images:
        if options.images not in seen:
            raise OptionError(f"--images is {options.images!r}, but {where} has {some(list(seen), 20)}.")
        return options.images
    named = [key for key in seen if plain(key) in _IMAGE_KEYS and any(isinstance(each, bytes) for each in seen[key])]
    likely = [key for key in images if not _NOT_THE_IMAGE.search(key.lower())] or images or named
    likely = [key for key in likely if plain(key) in _IMAGE_KEYS] or likely
    if len(likely) > 1:
        raise SourceError(
            f"{where}: the images could be any of {some(likely, 12)}. Pass --images with one of them, or for "
            f"pairs, --role image={printable(likely[0])} --role target={printable(likely[1])}."
        )
    if not likely:
        raise SourceError(
            f"{where} holds no encoded images, such as JPEG or PNG. It has {some(list(seen), 20) or 'no values'}. For "
            'raw pixels, paths or URLs, load the images in Python and use packtool.convert("dataset", ...).'
        )
    return likely[0]


def _label_keys(
    seen: dict[str, list[Any]], declared: Declared, chosen: str | None, report: Report, where: object
) -> list[str]:
    if chosen and (chosen != "none" or chosen in seen):
        keys = [chosen] if chosen in seen else [key.strip() for key in chosen.split(",")]
        if lacking := [key for key in keys if key not in seen]:
            raise LabelsAbsentError(f"--label-column has {lacking[0]!r}, but {where} has {some(list(seen), 20)}.")
        return keys
    if chosen or declared.is_labelled_elsewhere:
        return []
    usable = {key: seen[key] for key in seen if key not in declared.used and field_for(key, "", seen[key])}
    return Table(where, usable, declared.label, declared.classes).label(report)


class LabelsAbsentError(OptionError):
    """--label-column names a key that these rows lack, as a test split's may."""


def _label(
    keys: list[str], seen: dict[str, list[Any]], declared: Declared, options: SourceOptions, where: object
) -> RowLabel:
    values = seen[keys[0]]
    if all(value is None or (isinstance(value, list) and not value) for value in values):
        values = [*values, declared.examples.get(keys[0])]
    label = label_for(keys, values, declared.has_boxes or keys[0] in declared.classes, options.missing_label, where)
    if declared.has_boxes and label.form in ("number", "name"):
        label = label._replace(form="numbers" if label.form == "number" else "names")
    names = seen.get(declared.class_name_key or "", [])
    is_named = (
        not options.label_column and label.form == "number" and any(isinstance(each, str) and each for each in names)
    )
    return label._replace(name_key=declared.class_name_key) if is_named else label


def _listed_columns(seen: dict[str, list[Any]], declared: Declared, report: Report, where: object) -> list[str] | None:
    """The keys that --columns asks for, or None for all."""
    options = report.options
    if options.columns in (None, "all", "none"):
        return [] if options.columns == "none" else None
    key_of = {_field_name(key, declared, seen): key for key in seen} | {key: key for key in seen}
    listed = [key_of.get(name.strip(), name.strip()) for name in options.columns.split(",")]
    if lacking := [key for key in listed if key not in seen]:
        if declared.examples:
            raise OptionError(f"--columns has {lacking[0]!r}, but {where} has {some(list(seen), 20)}.")
        report.note(
            f"{where}: the first records lack {some(lacking)}, which is kept as text. They have {some(list(seen), 20)}."
        )
    return listed


def _field_name(key: str, declared: Declared, keys: Collection[str]) -> str:
    return declared.field_names.get(key) or field_name(key, keys)


def _remedy(key: str, is_image: bool) -> str:
    if is_image:
        return '--images chooses one image, and --role several. For masks, use packtool.convert("dataset", ...).'
    if _GEOMETRY.search(key.lower()):
        return "Coordinates there would not follow a resize. To keep them as plain numbers, name them in --columns."
    return (
        'Nested and binary values are not read. packtool.convert("dataset", ...) takes samples with plain values, and '
        "objects as boxes (xmin, ymin, xmax, ymax in pixels) and labels."
    )


def _leave_out(key: str, remedy: str, report: Report) -> None:
    report.leave_out_once("column(s) with data" if remedy else "column(s)", key, remedy)


def _tell_of_field(key: str, declared: Declared, report: Report) -> None:
    if declared.classes.get(key):
        report.leave_out_once("list(s) of class names, of fields that keep their indices", key)


def _refuse_mixed_splits(key: str, values: list[Any], where: object) -> None:
    """For a column of splits that has made none."""
    rule = Table(where, {key: ()}).split(lambda _: values)
    if rule and len({rule.split_of([each]) for each in values} - {""}) > 1:
        raise SourceError(
            f"{where}: {printable(key)} names splits, which would all go into one pack. Convert each split by itself, "
            "or for one pack with that as a field, pass --split-column none."
        )
