"""Tells a segmentation set's masks from its images, so that they become neither classes nor samples."""

import collections
import posixpath
import re
from collections.abc import Collection

from packtool.errors import some, warn
from packtool.sources.files.listing import Files
from packtool.sources.names import is_split, split_in
from packtool.sources.report import Report

_IMAGES = r"images?|imgs?|jpegimages|leftimg8bit|originals?|inputs?"
_MASKS = (
    r"masks?|labels?|annot(?:ations?)?|gts?|gtfine|ground[ _-]?truths?"
    r"|seg(?:mentations?)?(?:class|object|[ _-]?masks?)?"
)
_REMEDY = "To keep them, use packtool convert segmentation. If they are a class, list every class with --classes."


def drop_folders(files: Files, classes: Collection[str], report: Report) -> set[str]:
    """Takes masks/ beside images/, or train_masks/ beside train/, out of the listing. Gives the images' folders.

    A folder whose name is among `classes`, which the user listed, is no masks.
    """
    children = collections.defaultdict(set)
    for path in (path for path, span in files.folders.items() if span):
        while path:
            children[posixpath.dirname(path)].add(path)
            path = posixpath.dirname(path)
    image_folders, dropped = set[str](), list[str]()
    for _, siblings in sorted(children.items()):
        unlisted = (path for path in siblings if posixpath.basename(path) not in classes)
        named = sorted(path for path in unlisted if re.search(f"(?:{_MASKS})$", path, re.I))
        pairs = {masks: images for masks in named[:20] for images in sorted(siblings) if _belong(files, images, masks)}
        others = [path for path in siblings - {*pairs, *pairs.values()} if not split_in(posixpath.basename(path))]
        if pairs and others:  # with a third folder, they may all be classes
            warn(
                f"{files.root}: {some(list(pairs))} is taken as a class. If it holds masks, move it out of the source."
            )
        elif pairs:
            dropped += pairs
            image_folders |= {*pairs.values()}
    for masks in dropped:
        report.leave_out_images("mask(s)", files, files.tree(masks), _REMEDY)
    files.forget(dropped)
    return image_folders


def _belong(files: Files, images: str, masks: str) -> bool:
    """By the folders' names, and then by their files: classes may be called face and face_mask."""
    images_name, masks_name = (posixpath.basename(path).lower() for path in (images, masks))
    start = re.sub(f"[ _-]?(?:{_MASKS})$", "", masks_name)
    is_named_so = re.fullmatch(rf"{re.escape(start)}[ _-]?(?:{_IMAGES})", images_name)
    if not is_named_so and not (images_name == start and is_split(start)):
        return False
    image_keys, mask_keys = (
        [_key(files.names[each]) for each in files.tree(path).tolist()] for path in (images, masks)
    )
    known = set(image_keys)
    return 2 * sum(key in known for key in mask_keys) >= len(mask_keys)


def _key(path: str) -> str:
    """What an image's name shares with its mask's: its numbers, or else its stem without the word for its kind."""
    stem = re.sub(f"[ _.-]?(?:{_IMAGES}|{_MASKS})", "", posixpath.splitext(posixpath.basename(path))[0].lower())
    return " ".join(re.findall(r"\d+", stem)) or stem.strip(" _.-")


def among(names: list[str]) -> list[str]:
    """Of one folder's images, those that are named as the mask of another."""
    marked = [(name, found[1]) for name in names if "mask" in name and (found := re.match(r"(.+)[_-]mask", name))]
    stems = {posixpath.splitext(name)[0] for name in names} if marked else set()
    return [name for name, stem in marked if stem in stems]
