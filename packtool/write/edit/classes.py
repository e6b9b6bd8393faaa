"""An edited pack's classes. New ones go last, so that no index moves."""

from collections.abc import Sequence

from packtool.errors import OptionError, SourceError, some
from packtool.pack import Manifest
from packtool.pack.joins import JoinedClasses
from packtool.sources.splits import Source
from packtool.storage.place import Place
from packtool.write.classes import Classes, unknown_names
from packtool.write.edit.siblings import splits_beside


def known_classes(out: Place, manifests: Sequence[Manifest]) -> Classes:
    """Those of the packs at OUT. One split's also go on with any that the other splits have gained."""
    first, *others = *manifests, *splits_beside(out, manifests).values()
    names = first.classes or ()
    for other in (each.classes or () for each in others):
        names = other if names and other[: len(names)] == names else names
    return Classes(names, len(names), "the pack") if names else Classes()


def grown_classes(known: Classes, given: Classes | None, source: Source, old: Manifest, where: Place) -> Classes:
    """With those of --classes or --like, or else with the new ones of the source's first split."""
    if source.segmentation:  # its names may go on from the pack's, and never replace them
        own = given.names if given else tuple(source.classes or ())
        return Classes(own, len(own), "the source") if own and known.names == own[: known.count] else known
    if known.names is None:
        if source.classes and not all(map(str.isdecimal, source.classes)) and old.class_count:
            raise SourceError(
                f"{where} has classes with names ({some(source.classes, 3)}), and the pack's labels are bare numbers."
            )
        if source.classes and old.class_count:
            count = max(old.class_count, *(int(name) + 1 for name in source.classes))
            return Classes(None, count, "the pack")
        return known
    if given and given.names:
        shorter, longer = sorted([known.names, given.names], key=len)
        if longer[: len(shorter)] != shorter and source.is_numbered:
            raise OptionError(f"{given.origin} must begin with the pack's own classes, so that no index moves.")
        names = tuple(JoinedClasses([known.names, given.names]).names)
        return Classes(names, len(names), given.origin, given.renames)
    new = unknown_names(known.names, source.classes or ())
    if new and old.fields["label"].dtype.startswith("float"):
        raise SourceError(f"The pack has a value for each class, and has none for the new {some(new)} of {where}.")
    spellings = {name.casefold(): name for name in known.names}
    if alike := [f"{name} and {spellings[name.casefold()]}" for name in new if name.casefold() in spellings]:
        raise SourceError(
            f"{where} has classes that differ from the pack's only in letter case: {some(alike)}. Rename them, or to "
            "keep them apart, list every class with --classes."
        )
    return Classes((*known.names, *new), len(known.names) + len(new), "the pack and the training split")
