"""For `convert folder`: tells a segmentation set's masks from its images, so that they are no class."""

import collections
import posixpath

from packtool.sources import vocabulary
from packtool.sources.files.listing import Files
from packtool.sources.layout import pairing
from packtool.sources.report import Report

_HINT = "To keep them, use packtool convert segmentation. If they are a class, list every class with --classes."


def drop_folders(files: Files, report: Report) -> set[str]:
    """Takes masks/ beside images/, or train_masks/ beside train/, out of the listing. Gives the images' folders."""
    children = collections.defaultdict(set)
    for path in (path for path, span in files.folders.items() if span):
        while path:
            children[posixpath.dirname(path)].add(path)
            path = posixpath.dirname(path)
    image_folders, dropped = set[str](), list[str]()
    for _, siblings in sorted(children.items()):
        names = {path: posixpath.basename(path) for path in sorted(siblings)}
        named = [
            path for path, name in names.items() if vocabulary.holds_masks(name) and name not in report.known_classes
        ]
        pairs = {masks: images for masks in named[:20] for images in names if _belong(files, images, masks)}
        others = [path for path in siblings - {*pairs, *pairs.values()} if not vocabulary.split_in(names[path])]
        if not others:  # with a third folder, they may all be classes
            dropped += pairs
            image_folders |= {*pairs.values()}
    for masks in dropped:
        report.leave_out_images("mask(s)", files, files.tree(masks), _HINT)
    files.forget(dropped)
    return image_folders


def _belong(files: Files, images: str, masks: str) -> bool:
    """By the folders' names, and then by their files: classes may be called face and face_mask."""
    own, other = (posixpath.basename(path) for path in (images, masks))
    is_named_so = vocabulary.role_of_name(own) == vocabulary.IMAGES or vocabulary.is_split(own)
    if not is_named_so or vocabulary.split_in(own, loosely=True) != vocabulary.split_in(other, loosely=True):
        return False
    image_paths, mask_paths = ([files.names[each] for each in files.tree(path).tolist()] for path in (images, masks))
    return 2 * len(pairing.pair(image_paths, mask_paths).mask_of) >= len(mask_paths)
