"""A label file of either kind as a `Sheet`."""

from collections.abc import Callable

from packtool.sources.files.text import TextFile
from packtool.sources.options import SourceOptions
from packtool.sources.tables import delimited, json_rows
from packtool.sources.tables.sheet import Sheet
from packtool.storage.place import Place


def sheet_of(file: Place, names_an_image: Callable[[str], bool], options: SourceOptions) -> Sheet:
    text = TextFile(file, options.max_label_bytes)
    read = json_rows.read_sheet if json_rows.is_json(text) else delimited.read_sheet
    return read(text, names_an_image)
