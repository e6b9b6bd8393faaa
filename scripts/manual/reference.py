"""The pages of the reference: which docstrings and tables each one shows, and under what headings."""

import importlib
from collections.abc import Iterator
from typing import Any

import typer

import packtool
from packtool import augment
from packtool.augment.translators import albumentations, timm, torchvision
from packtool.cli.main import app
from packtool.pack.field_types import FIELD_TYPES
from packtool.sources.formats import FORMATS
from packtool.yolo.recipe import Hyperparameters
from scripts.manual.markdown import call, command, definition, in_code, in_one_line, members, prose, table

_BOX_LAYOUTS = {
    "COCO": "coco", "Pascal VOC": "voc", "YOLO": "yolo", "A CSV of boxes": "box_tables", "CVAT": "cvat",
    "LabelMe": "labelme", "VGG Image Annotator": "via", "CreateML": "createml", "Boxes on one line": "box_lines",
    "DOTA": "dota", "ICDAR": "icdar", "PaddleOCR": "paddleocr", "Hugging Face": "objects_column", "docTR": "doctr",
    "FUNSD": "funsd", "MXNet": "mxnet", "Instance masks": "shapes", "Keypoints": "keypoints",
    "Turned boxes": "turned_boxes",
}  # fmt: skip
_MASK_TOPICS = {"Mask values": "values", "Class tables": "class_tables", "Run lengths": "run_lengths"}
_STEP_GROUPS = {  # by the modules that define them. The first one's docstring introduces them
    "Size": "crops ssd_crops batch_sizes", "Geometry": "warps", "Colour": "color",
    "Policies": "policies timm_policies augmix", "Containers": "containers roles foreign.function",
    "Objects": "sanitizer", "Several samples in one picture": "partners", "Erasing": "erasing", "Mixing": "mixing",
}  # fmt: skip


def _module(name: str) -> Any:
    return importlib.import_module(f"packtool.{name}")


def _sections(modules: dict[str, str], level: int = 2, package: str = "") -> Iterator[str]:
    for heading, name in modules.items():
        yield from (f"{'#' * level} {heading}", prose(_module(package + name)))


def command_line() -> Iterator[str]:
    commands: dict[str, Any] = typer.main.get_command(app).commands  # type: ignore[attr-defined]
    yield "# The command line"
    yield (
        "Each command's `--help` says the same. `packtool --version` names the kernel's instructions and the JPEG "
        "decoder. The exit status is 0 when done, 1 for a fault in the data or the system, and 2 for a wrong call. "
        "[Sources](sources.md) has the kinds, with an example of each."
    )
    for name, each in commands.items():
        for word, own in getattr(each, "commands", {"": each}).items():
            yield from command(f"{name} {word}".strip(), own)


def python() -> Iterator[str]:
    yield "# Python"
    yield "[Steps](steps.md) has `packtool.augment`, and [fields](fields.md) what a batch can hold."
    first = ["Reader", "Dataset", "Preprocess", "Buckets", "convert", "Writer"]
    for name in first + [name for name in packtool.__all__ if name not in first + augment.__all__]:
        yield from definition(name, thing := getattr(packtool, name), 2)
        yield from members(name, thing, 3) if isinstance(thing, type) else ()
    yield "## More on reading"
    topics = {
        "Transforms": "transform", "Several packs as one": "joined_packs", "Packs together": "together",
        "Your own sampler": "batch_sampler", "The seed among ranks": "seed",
    }  # fmt: skip
    yield from _sections(topics, 3, "read.")
    for library in ("torch", "yolo", "lightning", "accelerate", "transformers", "keras"):
        yield from _sections({f"packtool.{library}": library})
        for name in (module := _module(library)).__all__:
            yield from definition(f"{library}.{name}", thing := getattr(module, name), 3)
            yield from members(f"{library}.{name}", thing, 4) if isinstance(thing, type) else ()
        if library == "yolo":
            yield from definition("Hyperparameters", Hyperparameters, 3)
    yield from ("## packtool.tiny", prose(_module("tiny")))
    yield from definition("tiny.Reader", _module("tiny").Reader, 3)


def steps() -> Iterator[str]:
    yield from ("# Steps", "## packtool.augment", prose(augment))
    for heading, modules in _STEP_GROUPS.items():
        yield from _sections({heading: modules.split()[0]}, 3, "augment.")
        homes = [f"packtool.augment.{name}" for name in modules.split()]
        own = {name: step for name in augment.__all__ if (step := getattr(augment, name)).__module__ in homes}
        yield table(
            ["Step", "What it does"], ([f"`{call(name, step)}`", in_one_line(step)] for name, step in own.items())
        )
    libraries = {"torchvision": torchvision.NAMES, "timm": timm.NAMES, "Albumentations": albumentations.STEPS}
    for library, names in libraries.items():
        yield from (f"## {library}", f"These are native: {in_code(sorted(names))}.")
        yield prose(_module(f"augment.translators.{library.lower()}"))
    yield from _sections({"ToTensor and Normalize": "augment.conversions", "Foreign steps": "augment.foreign"})
    yield from _sections({"Their targets": "augment.foreign.conventions", "Their workers": "read.foreign_workers"}, 3)


def fields() -> Iterator[str]:
    yield from ("# Fields", prose(_module("pack.usual_fields")))
    yield from _sections({"Built-in fields": "read.built_in"})
    yield "## Kinds"
    yield table(["Kind", "What it is"], ([f"`{name}`", in_one_line(kind)] for name, kind in FIELD_TYPES.items()))


def sources() -> Iterator[str]:
    yield "# Sources"
    yield (
        "`packtool convert SRC OUT` recognises each of these kinds, and stops where two fit. "
        "[Labels and splits](labels.md) and [pixels](pixels.md) have what they share."
    )
    yield table(["Kind", "For"], ([f"[`{name}`](#{name})", kind.holds] for name, kind in FORMATS.items()))
    for name, kind in FORMATS.items():
        yield from (f"## {name}", f"```sh\n{kind.command(name)}\n```", prose(_module(f"sources.formats.{name}")))
        topics = {"detection": _BOX_LAYOUTS, "segmentation": _MASK_TOPICS}.get(name, {})
        yield from _sections(topics, 3, f"sources.formats.{name}.")
    shared = {
        "A Python dataset": "formats.dataset", "Archives": "archives", "Sets of shards": "layout.shard_sets",
        "How shards are read": "streamed",
    }  # fmt: skip
    yield from _sections(shared, 2, "sources.")


def labels() -> Iterator[str]:
    topics = {
        "Label tables": "tables", "What a label is": "tables.labels", "Splits in a table": "tables.split_columns",
        "Lists of splits": "tables.split_lists", "Records": "tables.records",
    }  # fmt: skip
    yield from ("# Labels and splits", *_sections(topics, 2, "sources."))


def pixels() -> Iterator[str]:
    topics = {
        "Image files": "images.decode", "JPEG": "images.jpeg", "More than 8 bits": "images.deep",
        "Arrays": "write.convert.arrays", "Bands": "images.bands", "Measurements": "write.convert.bands",
        "Several images to a sample": "write.plan.role_recipes",
    }  # fmt: skip
    yield from ("# Pixels", *_sections(topics))


def editing() -> Iterator[str]:
    topics = {
        "Appending": "write.edit.appending", "Samples that have changed": "write.edit.comparison",
        "Relabelling and dropping": "write.edit.relabelling", "Overwriting": "write.edit.losses",
        "One split by itself": "write.edit.siblings", "Duplicates": "write.edit.duplicates",
        "Sides after an edit": "read.sides", "Repairing": "write.repair",
    }  # fmt: skip
    yield from ("# Editing a pack", prose(_module("write.edit")), *_sections(topics))


PAGES = {
    f"{page.__name__.replace('_', '-')}.md": page
    for page in (command_line, python, steps, fields, sources, labels, pixels, editing)
}
