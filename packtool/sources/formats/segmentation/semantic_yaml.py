"""Ultralytics' YAML file for masks: its `names`, and a `label_mapping` from the masks' values to class ids."""

import posixpath
import re
from dataclasses import replace
from typing import Any

import yaml

from packtool.errors import SourceError, printable
from packtool.pack.field_types import IGNORE_INDEX
from packtool.sources.files.listing import Files
from packtool.sources.files.text import read_text, text_at_start
from packtool.sources.formats.detection.yolo import config
from packtool.sources.formats.segmentation.class_tables import ClassTable, Row
from packtool.sources.options import SourceOptions
from packtool.sources.report import Report
from packtool.storage.place import Place


def _content(file: Place, path: str) -> dict[str, dict[str, Any]]:
    """By its path, or nothing for a YAML file of another kind."""
    if not re.search(r"(?m)^\W*(?:masks_dir|label_mapping)\W*:", text_at_start(file, config.MAX_BYTES)):
        return {}
    config.read(file)  # which says what is wrong with it
    content = yaml.load(read_text(file, config.MAX_BYTES), yaml.BaseLoader)
    return {path: content} if isinstance(content, dict) else {}


def applied(files: Files, table: ClassTable | None, report: Report) -> tuple[ClassTable | None, SourceOptions]:
    """The table of classes and the options, with what the one such file says. The user's own outrank it."""
    options, found = report.options, dict[str, dict[str, Any]]()
    for path in files.others if not options.is_literal else ():
        if path.lower().endswith(config.EXTENSIONS) and not posixpath.dirname(path):
            found |= _content(files.root / path, path)
    if len(found) != 1:
        return table, options
    ((path, content),) = found.items()
    report.use(file := files.root / path)
    if (names := config.read(file).names) and not (table and table.is_given):
        table = ClassTable([Row(*each) for each in enumerate(names)], file.name, is_given=True)
    if not (mapping := content.get("label_mapping")) or options.mask_values:
        return table, options
    ignored = str(IGNORE_INDEX if options.ignore_index is None else options.ignore_index)
    ids = (
        {value: ignored if id == "ignore_label" else id for value, id in mapping.items()}
        if isinstance(mapping, dict)
        else {"": ""}
    )
    if not all(isinstance(each, str) and re.fullmatch(r"-?\d{1,7}", each) for pair in ids.items() for each in pair):
        raise SourceError(f"{file}, key label_mapping: it should give a class id or ignore_label for each value.")
    ids = {str(id): str(id) for id in range(len(names))} | ids  # a value that it does not name stays as it is
    report.read_as("masks", f"their values are mapped as {printable(file.name)} says")
    return table, replace(options, mask_values=",".join(f"{value}={id}" for value, id in ids.items()))
