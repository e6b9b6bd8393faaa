"""CycleGAN's layout: `trainA/`, `trainB/`, `testA/` and `testB/`. Each becomes a pack without labels.

All have the statistics of `trainA`. They are unpaired even where their files have the same names, unless the kind
`pairs` is given. `train/A/` and `train/B/` may as well be classes, so for them the kind is asked for.
"""

import posixpath
from collections.abc import Iterable

from packtool.errors import SourceError, some
from packtool.sources import vocabulary
from packtool.sources.files.file_samples import FileSamples
from packtool.sources.files.listing import Files
from packtool.sources.format import Format, Listing, Sign
from packtool.sources.layout import captions
from packtool.sources.options import SourceOptions
from packtool.sources.report import Report
from packtool.sources.splits import Indexed, Splits
from packtool.storage.place import Place

Homes = dict[tuple[str, str], str]  # the folder of each split and domain


def _sets(folders: Iterable[str]) -> dict[str, Homes]:
    """By the folders that hold them. `folders` are those with images."""
    found: dict[str, Homes] = {}
    for names in (folder.split("/") for folder in sorted({*folders})):
        for first, end in ((first, first + count) for first in range(len(names)) for count in (1, 2)):
            if (key := vocabulary.split_and_domain("/".join(names[first:end])))[0]:
                found.setdefault("/".join(names[:first]), {})[key] = "/".join(names[:end])
                break
    return {top: homes for top, homes in found.items() if len({domain for _, domain in homes}) == 2}


def _names_match(homes: Homes, paths: Iterable[str]) -> bool:
    """Whether most of the files of A have a namesake in B."""
    stems: dict[str, set[tuple[str, str]]] = {"A": set(), "B": set()}
    for path in paths:
        for split, domain in (key for key, home in homes.items() if path.startswith(home + "/")):
            stems[domain].add((split, vocabulary.without_its_domain(path)))
    return 2 * len(stems["A"] & stems["B"]) > max(map(len, stems.values()))


def splits(place: Place, options: SourceOptions, report: Report) -> Splits:
    files = report.add_listing(Files(place, options))
    sets = _sets(path for path, span in files.folders.items() if span)
    if len(sets) != 1:
        cause = f"has a set in each of {some([top or '.' for top in sets])}. Convert each by itself"
        raise SourceError(f"{place} {cause if sets else 'has no trainA/ beside trainB/'}.")
    (homes,) = sets.values()
    report.read_as("layout", "two unpaired domains, A and B, without labels")
    if _names_match(homes, files.names):
        report.note(
            "The files of A and B have the same names, and are still taken as unpaired. If they show the same scenes, "
            "use packtool convert pairs."
        )
    report.has_declared_splits = True  # a list would divide only one of the domains
    return {
        split + domain: captions.with_captions(Indexed(FileSamples(files, files.tree(home), None, home + "/")), report)
        for (split, domain), home in homes.items()
    }


def _recognise(listing: Listing) -> Sign | None:
    """train/A and train/B may as well be classes, and train_A and train_B with the same names are pairs."""
    for top, homes in _sets(map(posixpath.dirname, listing.images)).items():
        name = next(iter(homes.values())).removeprefix(top).lstrip("/")
        if name.isalpha():
            return Sign(f"two domains, as in {name}", is_sure=True)
        around = tuple(home + "/" for home in homes.values())
        has_no_third = 10 * sum(path.startswith(around) for path in listing.images) > 9 * len(listing.images)
        if has_no_third and not _names_match(homes, listing.images):
            return Sign(f"two domains, as in {name}", is_sure="/" not in name)
    return None


FORMAT = Format(_recognise, splits)
