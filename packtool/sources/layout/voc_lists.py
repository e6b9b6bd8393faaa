"""Pascal VOC's lists of the images in each split, such as ImageSets/Main/train.txt."""

from packtool.amounts import counted
from packtool.errors import printable
from packtool.sources.files.listing import listing
from packtool.sources.files.text import decoded, lines_of
from packtool.sources.report import Report
from packtool.sources.vocabulary import IMAGE_EXTENSIONS
from packtool.storage.place import Place

_LISTS = {"train": ("train", "trainval"), "val": ("val", "valid", "validation"), "test": ("test",)}
_RARER_LISTS = {"train": ("training", "trn"), "val": ("dev",), "test": ("testing", "tst")}
_MAX_LIST_BYTES = 1 << 28


def read_lists(folder: Place, report: Report) -> dict[str, str]:
    """The split of each image's stem. trainval.txt stands in for a missing train.txt, less the validation images."""
    split_of: dict[str, str] = {}
    present = {name.lower(): name for name in listing(folder, report.options)[1]} if folder.is_dir() else {}
    has_a_usual_one = any(f"{stem}.txt" in present for stems in _LISTS.values() for stem in stems)
    for split, usual in _LISTS.items():
        stems = (*usual, *(_RARER_LISTS[split] if has_a_usual_one and report.options.infers("lists") else ()))
        file = next((folder / present[f"{stem}.txt"] for stem in stems if f"{stem}.txt" in present), None)
        if file is None:
            continue
        report.use(file)
        if file.name.lower().removesuffix(".txt") not in usual:
            report.inferred.add("lists")
        report.has_declared_splits = True
        shown = f"ImageSets/{folder.name}/{file.name}" if folder.parent.name == "ImageSets" else file.name
        report.read_as("splits", f"{split} is {printable(shown)}")
        names = [
            line.strip().replace("\\", "/").rpartition("/")[2]
            for line in lines_of(decoded(file.read_small(_MAX_LIST_BYTES)))
        ]
        own = {name.rpartition(".")[0] if name.lower().endswith(IMAGE_EXTENSIONS) else name for name in names if name}
        if split == "val" and "train.txt" not in present:
            split_of = {stem: earlier for stem, earlier in split_of.items() if stem not in own}
        if shared := own & split_of.keys():
            report.note(f"{file} shares {counted(len(shared), 'image')} with an earlier split, which keeps them.")
        split_of = dict.fromkeys(own, split) | split_of
    return split_of
