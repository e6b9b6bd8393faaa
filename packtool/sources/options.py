"""The options that say how a source is read. Each is declared once, with the help that the command line shows."""

import dataclasses
import os
from dataclasses import dataclass
from pathlib import PurePosixPath
from typing import TYPE_CHECKING, Any

from packtool.amounts import parse_bytes
from packtool.errors import OptionError

if TYPE_CHECKING:
    from packtool.storage.place import Place

TABLE_OPTIONS = ("label_column", "label_separator", "missing_label", "columns", "split_column")
INFERENCES = ("layout", "tables", "lists", "roles")  # the words of --infer. Any but none has the first
LABEL_LISTS = (".csv", ".txt")  # files with a label on each line
_OF_ROWS = ("pairs", "parquet", "webdataset", "tfrecord", "arrays", "dataset")


def option(help: str, value: str | tuple[str, ...] = "", default: Any = None, kinds: tuple[str, ...] = ()) -> Any:
    """`value` is the choices, or a word for the value: N for a whole number, none for a flag.

    `kinds` names the kinds of source that take the option, where not all do.
    """
    return dataclasses.field(default=default, metadata={"help": help, "value": value, "kinds": kinds})


def flag_of(name: str) -> str:
    return "--" + name.rstrip("_").replace("_", "-")


@dataclass(frozen=True, kw_only=True)
class SourceOptions:
    labels: str | os.PathLike[str] | None = option(
        "Labels kept beside the images: a CSV, TSV, JSON lines or .lst table, ImageNet's devkit, an IDX file, "
        "a detection set's label file or folder, TFRecords' label map, or the key or file of an array.",
        "PATH",
        kinds=("imagenet", "folder", "pairs", "mnist", "detection", "hdf5", "arrays", "tfrecord"),
    )
    label_column: str | None = option(
        "The column of labels, by its heading or key, or in a CSV by its number from 1, or none. Several go with "
        "commas between them. Needed only where there is doubt.",
        "NAME",
        kinds=("imagenet", "folder", "detection", *_OF_ROWS),
    )
    label_separator: str | None = option(
        "What stands between several labels in one cell, such as ' ', or 'none' to keep every cell whole. "
        "By default | and ; do.",
        "TEXT",
        kinds=("imagenet", "folder", "pairs"),
    )
    missing_label: str | float | None = option(
        "What an empty cell among numeric labels is, such as nan or 0. Default: its row is a bad sample.",
        "VALUE",
        kinds=("imagenet", "folder", *_OF_ROWS),
    )
    columns: Any = option(
        "Which of the table's other columns become fields, with commas between them. Default: all.",
        "LIST|all|none",
        kinds=("imagenet", "folder", *_OF_ROWS),
    )
    split_column: str | None = option(
        "The table's column that says which split each image is in, or none for one pack. Default: a column such as "
        "split or is_valid.",
        "NAME|none",
        kinds=("imagenet", "folder", "detection", "segmentation", *_OF_ROWS),
    )
    classes: Any = option(
        "A file of class names, one on each line, in the order of their indices. For segmentation, it may be a table "
        "of names with their ids or colours.",
        "FILE",
    )
    masks: str | os.PathLike[str] | None = option(
        "The folder of the masks, or a quoted pattern for their paths, such as '*_gt.png', or a CSV of run lengths. "
        "Needed only where there is doubt.",
        "PATH",
        kinds=("segmentation",),
    )
    mask_values: Any = option(
        "What a mask's values are: ids, binary, colors, cityscapes (its label ids, to store as train ids), or each "
        "class's value or colour in turn, such as 0,128,255. Default: the masks tell.",
        "WORD|LIST",
        kinds=("segmentation", "python", "dataset"),
    )
    snap_masks: bool = option(
        "Give each blurred pixel of a mask the nearest class's value or colour.",
        default=False,
        kinds=("segmentation", "python", "dataset"),
    )
    ignore_index: int | None = option(
        "A mask's value for padding and unlabelled pixels. Default: 255.",
        "ID",
        kinds=("segmentation", "hdf5", "python", "dataset"),
    )
    with_: Any = option(
        "Keep each object's mask, its keypoints, the corners of its turned box, or several of these.",
        "masks,keypoints,rotated",
        kinds=("detection",),
    )
    flip_idx: Any = option(
        "For each keypoint, the one that takes its place in a mirror, such as 0,2,1. Default: by their names, or "
        "data.yaml.",
        "NUMBERS",
        kinds=("detection", "python", "dataset"),
    )
    yolo_rows: str | None = option(
        "What YOLO's long rows hold. Needed only where neither data.yaml nor their numbers say.",
        ("outlines", "keypoints", "boxes"),
        kinds=("detection",),
    )
    box_format: str | None = option(
        "What the four numbers of a box in a table are. Needed only where neither headings nor values say.",
        ("xyxy", "xywh", "cxcywh"),
        kinds=("detection", "parquet", "dataset"),
    )
    box_units: str | None = option(
        "Whether boxes are in pixels, or in fractions of the image's sides. Default: as their format has it.",
        ("pixels", "fraction"),
        kinds=("detection", "parquet", "python", "dataset"),
    )
    unlabelled: str | None = option(
        "For images without a label file of YOLO or LabelMe: keep them as having no objects, or drop them. Default: "
        "YOLO's are kept, unless they are most of a split.",
        ("keep", "drop"),
        kinds=("detection",),
    )
    name_labels: str | None = option(
        "For images without class folders: whether the start of a file's name is its class, as in cat.7.jpg, or the "
        "whole name is the text that it shows.",
        ("prefix", "text", "none"),
        kinds=("folder",),
    )
    class_folders: str | None = option(
        "Where class folders lie in other folders, as in fruit/apple/: which of them are the classes.",
        ("outer", "inner"),
        kinds=("folder",),
    )
    role: Any = option(
        "Where one of a sample's several images is, by a folder, a quoted pattern or a column: image=LR, target=HR, "
        "'depth=*_d.png'. Give it for each, and call the first image. Default: their names tell.",
        "NAME=WHERE",
        kinds=("pairs", "parquet", "webdataset", "tfrecord"),
    )
    side_by_side: bool = option(
        "Each file holds a pair, as pix2pix's do. Its left half is image and its right half target, unless --role "
        "says image=right and target=left.",
        default=False,
        kinds=("pairs",),
    )
    ignore: Any = option(
        "Leave out the files and folders whose paths end in this, such as extra, notes/old.csv or '*.xml'. It may be "
        "repeated.",
        "PATTERN",
    )
    infer: Any = option(
        "With none, the source is taken literally: no table, list or part folder is looked for, and a doubt is only "
        "noted.",
        "none",
    )
    extensions: str | None = option(
        "More file extensions to take as images, such as gif,avif, or '*' for every file.",
        "LIST",
        kinds=("imagenet", "folder", "pairs", "unpaired", "detection", "segmentation", "anomaly"),
    )
    images: str | None = option(
        "The key or column of the images. Needed only where there are several.",
        "KEY",
        kinds=("hdf5", "parquet", "webdataset", "tfrecord", "arrays", "dataset"),
    )
    axes: str | None = option(
        "The order of the images' axes. Needed only where the shape leaves doubt.",
        ("NHWC", "NCHW", "HWCN"),
        kinds=("hdf5", "arrays"),
    )
    color: str | None = option(
        "The channels to store: all keeps 1 to 64 bands as they are. Default: rgb, but arrays keep their own.",
        ("rgb", "gray", "all"),
    )
    shuffle: int | None = option(
        "Store the samples in a random order, drawn from this seed. Reading with shuffle_window needs it if the "
        "source is sorted by class.",
        "SEED",
    )
    on_error: str = option(
        "What to do about a sample that can't be read. Skipped ones are listed.", ("stop", "skip"), "stop"
    )
    on_doubt: str = option(
        "What to do where the result may be wrong. With note, it is converted as the message describes.",
        ("stop", "note"),
        "stop",
    )
    max_pixels: int = option("Refuse an image with more pixels than this, before or after a resize.", "N", 250_000_000)
    max_record_size: int | str = option("Refuse an image file or a record larger than this.", "SIZE", "1GB")
    max_label_size: int | str = option("Refuse a label file larger than this.", "SIZE", "2GB")

    @property
    def max_record_bytes(self) -> int:
        return parse_bytes("--max-record-size", self.max_record_size)

    @property
    def max_label_bytes(self) -> int:
        return parse_bytes("--max-label-size", self.max_label_size)

    @property
    def is_literal(self) -> bool:
        return bool(self.infer == "none")

    def infers(self, what: str) -> bool:
        """Whether "tables", "lists" or "roles" may be looked for. A pack records those that were found."""
        return self.infer is None or what in self.infer

    @property
    def stated_roles(self) -> dict[str, list[str]]:
        """The folders, patterns or columns of each role that --role names. `image` comes first."""
        found: dict[str, list[str]] = {}
        for name, _, where in (line.partition("=") for line in (self.role or "").splitlines()):
            found.setdefault(name, []).append(where)
        return found

    def is_ignored(self, place: "Place") -> bool:
        path = PurePosixPath(place.absolute().path)
        return any(map(path.match, self.ignore.split("\n"))) if self.ignore else False

    def is_given(self, name: str) -> bool:
        """--split-column none asks for nothing, so it suits a source without a table too."""
        return getattr(self, name) is not None and (name, self.split_column) != ("split_column", "none")

    def keeps(self, what: str) -> bool:
        """Whether --with names this: masks, keypoints or rotated."""
        return what in (self.with_ or "")

    def labels_are_a_key(self, kind: str) -> bool:
        """As against a path."""
        return kind == "hdf5" or (
            kind == "arrays" and not str(self.labels).lower().endswith((".npy", ".npz", ".mat", *LABEL_LISTS))
        )


def refuse_options(options: SourceOptions, names: tuple[str, ...], meant_for: str) -> None:
    """For options that the kind takes, and this layout of it would ignore."""
    for name in names:
        if options.is_given(name):
            raise OptionError(f"{flag_of(name)} is for {meant_for}.")
