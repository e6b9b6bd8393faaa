"""Which list of class names a YOLO label file's numbers refer to, where no YAML file has been named."""

from typing import NamedTuple

from packtool.errors import SourceError, printable, some
from packtool.sources.files.listing import listing, path_key
from packtool.sources.files.text import Malformed, read_classes, read_json
from packtool.sources.formats.detection.yolo import config
from packtool.sources.formats.detection.yolo.config import Config
from packtool.sources.options import SourceOptions
from packtool.sources.report import Report
from packtool.sources.vocabulary import is_split
from packtool.storage.place import Place, UnreadableFileError

_NOTES = "notes.json"


def _is_list(name: str) -> bool:
    return name.lower() in ("classes.txt", _NOTES) or name.lower().endswith((".names", ".labels"))


class ClassList(NamedTuple):
    file: Place
    names: tuple[str, ...]


class ClassLists:
    """A YAML file outranks a classes.txt or a .names file, and the nearest of a kind outranks those further away."""

    def __init__(
        self, images: Place, labels: Place, named: Config | None, options: SourceOptions, report: Report
    ) -> None:
        self._images, self._labels, self._named, self._options, self._report = images, labels, named, options, report
        self._chosen: dict[Place, ClassList | None] = {}
        self._configs: dict[str, Config | None] = {}
        self._lists: dict[str, list[ClassList]] = {}

    def config_for(self, folder: Place) -> Config | None:
        """The YAML file that applies to a folder of label files."""
        if self._named and self._named.names:
            return self._named
        for each in self._around(folder):
            if path_key(each) not in self._configs:
                found = config.in_folder(each, self._report)
                self._configs[path_key(each)] = found and config.adopt(found, self._options, self._report)
            if found := self._configs[path_key(each)]:
                return found
        return self._named

    def names_for(self, folder: Place) -> tuple[str, ...]:
        """Empty where there is no list."""
        if folder not in self._chosen:
            self._chosen[folder] = chosen = self._choose(folder)
            if chosen:
                shown = path_key(chosen.file).removeprefix(path_key(self._images) + "/")
                self._report.read_as("classes", f"from {printable(shown)}")
        chosen = self._chosen[folder]
        return chosen.names if chosen else ()

    def _choose(self, folder: Place) -> ClassList | None:
        found = [self._lists_in(each) for each in self._around(folder)]
        yaml = self.config_for(folder)
        only_counts = yaml and yaml.names == list(map(str, range(len(yaml.names))))  # as nc without names does
        if yaml and yaml.names and not (only_counts and any(found)):
            return ClassList(yaml.file, tuple(yaml.names))
        lists = [[each for each in group if each.file.name != _NOTES] for group in found]
        nearest = next(filter(None, (*lists, *found)), [])
        if len({each.names for each in nearest}) > 1:
            if self._options.classes is not None:
                return None
            raise SourceError(
                f"The class lists {some([each.file for each in nearest])} differ. Name the right one with --classes."
            )
        return next(iter(nearest), None)

    def _around(self, folder: Place) -> list[Place]:
        """The folders where its list may be, the nearest first."""
        images, labels, near = self._images, self._labels, [folder]
        while labels.contains(near[-1]) and not near[-1].contains(labels):
            near.append(near[-1].parent)
        near += [images, labels / "labels"]
        if not images.contains(labels):
            near += [labels.parent, *([labels.parent.parent] if labels.parent.name == "labels" else [])]
        if is_split(images.name):
            near.append(images.parent)
        return [each for each in {path_key(each): each for each in near}.values() if each.is_dir()]

    def _lists_in(self, folder: Place) -> list[ClassList]:
        if path_key(folder) not in self._lists:
            found = (self._read(folder / name) for name in listing(folder, self._options)[1] if _is_list(name))
            self._lists[path_key(folder)] = list(filter(None, found))
        return self._lists[path_key(folder)]

    def _read(self, file: Place) -> ClassList | None:
        """None for an empty file, and for a notes.json of some other program's."""
        size, stamp = file.stat()
        if file.name == _NOTES:
            names = _label_studios(file)
        else:
            names = read_classes(file, config.MAX_BYTES) if size > 2 or file.head(2).strip() else []
        if not names:
            return None
        self._report.use(file, stamp)
        return ClassList(file, tuple(names))

    def report_the_rest(self) -> None:
        """Of the lists that were met, those that say something else than the ones obeyed."""
        obeyed = {each.names for each in self._chosen.values() if each}
        for each in (each for found in self._lists.values() for each in found if each.names not in obeyed):
            remedy = "They differ from the list that is used. If one is right, pass it as --classes."
            self._report.leave_out_file("class list(s)", each.file, "" if self._options.classes else remedy)


def _label_studios(file: Place) -> list[str]:
    """Label Studio's notes.json: {"categories": [{"id": 0, "name": "cat"}]}."""
    try:
        categories = read_json(file, config.MAX_BYTES)["categories"]
        by_id = {int(each["id"]): str(each["name"]) for each in categories}
        return [by_id[number] for number in range(len(by_id))]
    except (Malformed, UnreadableFileError, KeyError, TypeError, ValueError, OverflowError):
        return []
