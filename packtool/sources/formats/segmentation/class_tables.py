"""A segmentation set's table of classes: their names, with ids or colours or neither.

`--classes FILE` names it. One with a usual name, such as `classes.txt`, `class_dict.csv`, `labelmap.txt`,
`id2label.json` or `objectInfo150.txt`, is found in SRC, and is dropped with a note if it does not fit the masks.
Ultralytics' YAML file with `masks_dir` gives its `names` and `label_mapping`. Pascal VOC and Cityscapes need none. A
table is:

- a name on each line, from the id 0. That does not say which colour a class has, so for colour masks it stops the run;
- lines that all have one form, such as `7 road`, `road #804080`, `7 road #804080`, `128 64 128 road` or CVAT's
  `road:128,64,128::`;
- a CSV or TSV with headings such as `name,r,g,b`, `id,name,color` or Roboflow's `Pixel Value, Class`;
- JSON: a list of names or of such objects, or an object from names to ids or colours, or from ids to names.
"""

import csv
import itertools
import posixpath
import re
from typing import Any, NamedTuple

from packtool.errors import SourceError
from packtool.pack.manifest import MAX_CLASSES
from packtool.sources.files.listing import Files
from packtool.sources.files.text import Malformed, lines_of, read_json, read_text
from packtool.sources.options import SourceOptions
from packtool.sources.report import Report
from packtool.sources.vocabulary import training_first
from packtool.storage.paths import place_of
from packtool.storage.place import Place

ADE20K_TABLE = "objectinfo150"
_FILE = re.compile(
    rf"(?:{ADE20K_TABLE}|_?classes|class_?(?:names|dict\w*|map)|label_?(?:map|colou?rs|class_dict)|id2label)"
    r"\.(?:txt|csv|tsv|json)"
)
_NAME_KEYS = ("name", "classname", "classnames", "title", "class", "label", "category")
_ID_KEYS = ("id", "idx", "index", "pixelvalue", "value", "classid", "labelid")
_COLOR_KEYS = ("color", "colour", "rgb", "hex", "colorrgb")
_LIST_KEYS = ("classes", "labels", "categories", "names", "id2label")
_COLOR = r"#[0-9a-fA-F]{6}|[(\[]?\d{1,3}(?:[\s,;]+\d{1,3}){2}[)\]]?"
_ID, _NAME, _GAP = r"(?P<id>-?\d{1,9})", r"(?P<name>.*?\S)", r"[\s,;:=]+"
_LINES = (  # without headings. All the lines of a file have the same form
    rf"{_ID}{_GAP}(?P<color>{_COLOR}){_GAP}{_NAME}",
    rf"{_ID}{_GAP}{_NAME}{_GAP}(?P<color>{_COLOR})",
    rf"(?P<color>{_COLOR}){_GAP}{_NAME}",
    rf"{_NAME}{_GAP}(?P<color>{_COLOR})(?::.*)?",
    rf"{_ID}{_GAP}{_NAME}",
    rf"{_NAME}\s*[,;:=\t]\s*{_ID}",
)
_MOST_TITLE_LINES = 5


class Row(NamedTuple):
    id: int
    name: str
    color: int | None = None  # 0xRRGGBB


class ClassTable(NamedTuple):
    """`is_given` is whether the user named it, as against its lying in the source."""

    rows: list[Row]
    file_name: str
    is_given: bool

    @property
    def has_colors(self) -> bool:
        return all(row.color is not None for row in self.rows)


def table_of(files: Files, options: SourceOptions, report: Report) -> ClassTable | None:
    """That of --classes, or else one with a usual name in the source."""
    if isinstance(options.classes, tuple):
        return ClassTable([Row(*each) for each in enumerate(options.classes)], "--classes", True)
    if options.classes is not None:
        report.use(file := place_of(options.classes))
        try:
            return ClassTable(read_rows(file, options.max_label_bytes), file.name, True)
        except Malformed as error:
            raise error.fatal(file) from None
    paths = sorted(path for path in files.others if _FILE.fullmatch(posixpath.basename(path).lower()))
    tables: list[tuple[Place, ClassTable]] = []
    for file in ((files.root / path) for path in sorted(paths, key=training_first)):
        report.use(file)
        try:
            tables.append((file, ClassTable(read_rows(file, options.max_label_bytes), file.name, False)))
        except Malformed as error:
            report.note(f"{error.fatal(file)} It is not used.")
    return _chosen(tables, report) if tables else None


def _chosen(tables: list[tuple[Place, ClassTable]], report: Report) -> ClassTable:
    first, table = max(tables, key=lambda each: each[1].has_colors)
    for file, other in (each for each in tables if each[1].rows != table.rows):
        if other.file_name == table.file_name:
            raise SourceError(f"{first} and {file} list different classes. Name the right one with --classes.")
        report.leave_out_file("other table(s) of classes", file)
    return table


def read_rows(file: Place, limit_bytes: int) -> list[Row]:
    """Raises Malformed."""
    if file.name.lower().endswith(".json"):
        records = _records_of_json(read_json(file, limit_bytes))
    else:
        lines = [line.strip(" ") for line in lines_of(read_text(file, limit_bytes))]
        lines = [line for line in lines if line.strip() and not line.startswith(("# ", "```"))]
        records = _records_of_lines(lines, is_a_sheet=file.name.lower().endswith((".csv", ".tsv")))
    records = [{_key(key): value for key, value in each.items()} for each in records]
    records = [each for each in records if each.get("name") != "__ignore__"]  # LabelMe's, whose id is -1
    if not records:
        raise Malformed("", "it names no class")
    return [_row_of(record, at) for at, record in enumerate(records)]


def _records_of_json(content: Any) -> list[dict[str, Any]]:
    if isinstance(content, dict):
        content = next((content[key] for key in _LIST_KEYS if isinstance(content.get(key), list | dict)), content)
    if isinstance(content, list):
        return [each if isinstance(each, dict) else {"name": each} for each in content]
    if not isinstance(content, dict):
        raise Malformed("", "it should be a list of classes")
    records = []
    for key, value in content.items():
        record = {"id" if re.fullmatch(_ID, key) else "name": key}
        if isinstance(value, dict):
            records.append(record | value)
        elif isinstance(value, list) or re.fullmatch(_COLOR, str(value)):
            records.append({"name": key} | record | {"color": value})
        else:
            records.append(record | {"name" if "id" in record else "id": value})
    return records


def _key(heading: str) -> str:
    return re.sub(r"[\W_]", "", heading.lower())


def _records_under_headings(lines: list[str], is_a_sheet: bool) -> list[dict[str, Any]] | None:
    """A spreadsheet may have a title above its headings, or a single column."""
    for at, delimiter in itertools.product(range(min(len(lines), _MOST_TITLE_LINES + 1)), "\t,;"):
        try:
            headings, *rows = csv.reader(lines[at:], delimiter=delimiter, skipinitialspace=True)
        except csv.Error:
            continue
        keys = set(map(_key, headings))
        has_values = keys & {*_ID_KEYS, *_COLOR_KEYS, "r", "red"}
        if keys.intersection(_NAME_KEYS) and (has_values or (not at and (is_a_sheet or len(keys) > 1))):
            return [dict(zip(headings, row, strict=False)) for row in rows if any(row)]
    return None


def _records_of_lines(lines: list[str], is_a_sheet: bool) -> list[dict[str, Any]]:
    if (records := _records_under_headings(lines, is_a_sheet)) is not None:
        return records
    for form in _LINES:
        matches = [re.fullmatch(form, line.strip()) for line in lines]
        if all(matches):
            return [match.groupdict() for match in matches if match]
    odd = (line for line in lines if re.search("[,;\t]" if is_a_sheet else _COLOR, line))
    if line := next(odd, None):
        raise Malformed(
            "", f"it has lines such as {line[:40]!r}, and no headings that packtool knows. Use name, id and color"
        )
    return [{"name": line.strip()} for line in lines]


def _row_of(record: dict[str, Any], at: int) -> Row:
    def first(keys: tuple[str, ...], default: Any = None) -> Any:
        return next((record[key] for key in keys if record.get(key) not in (None, "")), default)

    spot, name, id = f"class {at + 1:,}", first(_NAME_KEYS), str(first(_ID_KEYS, at)).strip().removesuffix(".0")
    if not isinstance(name, str | int):
        raise Malformed(spot, "it has no name")
    if not re.fullmatch(_ID, id) or int(id) >= MAX_CLASSES:
        raise Malformed(spot, f"its id is {id[:40]!r}, and not a whole number below {MAX_CLASSES:,}")
    channels = [first((word, word[0])) for word in ("red", "green", "blue")]
    color = first(_COLOR_KEYS, None if channels == [None] * 3 else channels)
    return Row(int(id), str(name).strip(), None if color is None else _color_of(color, spot))


def _color_of(value: Any, spot: str) -> int:
    text = str(value).strip()
    if re.fullmatch(r"#?[0-9a-fA-F]{6}", text):
        return int(text.removeprefix("#"), 16)
    channels = [each.removesuffix(".0") for each in re.findall(r"[-.\w]+", text.removeprefix("rgb"))]
    if len(channels) not in (3, 4) or not all(re.fullmatch(r"\d{1,3}", each) and int(each) < 256 for each in channels):
        raise Malformed(spot, f"its colour is {text[:40]!r}, and not #rrggbb or three numbers from 0 to 255")
    return int.from_bytes(bytes(map(int, channels[:3])), "big")
