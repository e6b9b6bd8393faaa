"""relabel's --drop LIST: names of samples, or what `packtool inspect --json` has found."""

import csv
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

from packtool.errors import printable
from packtool.pack.edits import Edits
from packtool.pack.pack import Pack
from packtool.sources.files.text import Malformed, lines_of, read_json, read_text
from packtool.sources.options import SourceOptions
from packtool.sources.tables.sheet import plain
from packtool.storage.place import Place
from packtool.write.edit.naming import Found, SampleNames

_HEADINGS = ("name", "names", "file", "filename", "path", "filepath", "image", "imageid", "id")
_NO_LIST = "it should be a list of names, or what packtool inspect --json prints"


@dataclass
class Drops:
    reasons: dict[tuple[str, int], str] = field(default_factory=dict)  # by split and index
    of_dropped: int = 0  # names of samples that have been dropped already
    groups: list[list[tuple[str, int]]] = field(default_factory=list)  # of equal images. The first of each stays

    def add(self, sample: Found, reason: str = "") -> None:
        if sample is None:
            self.of_dropped += 1
        else:
            self.reasons.setdefault(sample, reason)


def read_drops(file: Place, packs: dict[str, Pack], edits: dict[str, Edits], names: SampleNames) -> Drops:
    drops, limit = Drops(), SourceOptions().max_label_bytes
    try:
        text = read_text(file, limit)
        is_json = file.name.lower().endswith(".json") or "".join(text[:4096].split()).startswith(('{"', '["'))
        content = read_json(file, limit) if is_json else None
        if isinstance(content, dict):
            for split, report in _reports(content, packs):
                _add_report(drops, split, report, packs[split], edits[split], names, file)
        elif is_json:
            if not isinstance(content, list) or not all(isinstance(each, str) for each in content):
                raise Malformed("", _NO_LIST)
            for at, name in enumerate(content, 1):
                drops.add(names.find(name, file, f"item {at:,}"))
        elif "\nRead it with:" in text:
            raise Malformed("", "it is what packtool inspect prints for people. Run that with --json")
        else:
            for line, name in _names_in(text, names):
                drops.add(names.find(name, file, f"line {line:,}"))
    except Malformed as error:
        raise error.fatal(file) from None
    return drops


def _names_in(text: str, names: SampleNames) -> Iterator[tuple[int, str]]:
    """One a line, perhaps in quotation marks, under a heading, or with comments between them."""
    is_first = True
    for number, line in enumerate(lines_of(text), 1):
        name = line.strip().strip("\ufeff")
        if name and not names.could_name_one(name):
            name = name.strip(",;\t ")
            name = next(csv.reader([name]))[0] if name.startswith('"') and name.endswith('"') else name
            if name.startswith("#") or (is_first and plain(name) in _HEADINGS):
                continue
        if name:
            is_first = False
            yield number, name


def _reports(content: dict[str, Any], packs: dict[str, Pack]) -> list[tuple[str, Any]]:
    """Each split's. A report of one split may be used on the folder of all, and the other way round."""
    reports = content.get("splits", {"": content})
    if not isinstance(reports, dict) or not all(isinstance(each, dict) for each in reports.values()):
        raise Malformed("", _NO_LIST)
    if "" in reports and "" not in packs:
        own = [split for split, pack in packs.items() if pack.digest == content.get("digest")]
        if not own:
            raise Malformed("", "it is the report of one pack. Name that pack's own folder as PACK")
        return [(own[0], content)]
    if "" in packs and "" not in reports:
        return [("", reports.get(packs[""].manifest.origin.split, {"digest": ""}))]
    if unknown := reports.keys() - packs.keys():
        raise Malformed("", f"it has the split {printable(min(unknown))}, which the pack lacks")
    # `inspect out/ --against out/val` finds all of val in val. Those are no leaks.
    return [(split, each | {"leaks": []} if _is_all_leaks(each) else each) for split, each in reports.items()]


def _is_all_leaks(report: dict[str, Any]) -> bool:
    return isinstance(report.get("leaks"), list) and len(report["leaks"]) == report.get("samples")


def _add_report(
    drops: Drops, split: str, report: dict[str, Any], pack: Pack, edits: Edits, names: SampleNames, file: Place
) -> None:
    digest = report.get("digest")
    if digest not in (None, pack.digest, *edits.earlier_digests):
        raise Malformed("", f"it is the report of another pack than {pack}. Run packtool inspect --json on that")
    if not {"duplicates", "leaks"} & report.keys():
        raise Malformed("", _NO_LIST)

    def sample(name: Any, index: Any) -> Found:
        """An edit moves the indices, so after one the names are used."""
        is_current = digest == pack.digest and type(index) is int and 0 <= index < pack.samples
        if is_current and pack.column("name")[index] == name:
            return split, index
        return names.find(name, file, "", split)

    try:
        for leak in report.get("leaks", ()):
            drops.add(sample(leak["name"], leak.get("index")), f"is {leak['other_name']} of the other pack")
        for group in report.get("duplicates", ()):
            found = map(sample, group["names"], group.get("indices") or [None] * len(group["names"]))
            if members := [each for each in found if each]:
                drops.groups.append(members)
                for member in members[1:]:
                    drops.add(member, f"is a copy of {pack.column('name')[members[0][1]]}")
    except (KeyError, TypeError, AttributeError):
        raise Malformed("", _NO_LIST) from None
