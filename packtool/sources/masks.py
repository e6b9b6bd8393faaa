"""Tells a segmentation set's masks from its images, so that they become neither classes nor samples."""

import collections
import posixpath
import re

from packtool.sources.account import Account
from packtool.sources.files import Files

_IMAGES = r"images?|imgs?|jpegimages|photos?|leftimg8bit|originals?|inputs?"
_MASKS = (
    r"masks?|labels?|annot(?:ations?)?|gts?|gtfine|ground[ _-]?truths?"
    r"|seg(?:mentations?)?(?:class|object|[ _-]?masks?)?"
)
_REMEDY = "There is no convert segmentation yet. packtool.Writer can store masks as a field, which no crop moves."


def drop_folders(files: Files, account: Account) -> set[str]:
    """Takes masks/ beside images/, or train_masks/ beside train/, out of the listing. Gives the images' folders."""
    children = collections.defaultdict(list)
    paths = {"/".join(path.split("/")[: at + 1]) for path in files.folders if path for at in range(path.count("/") + 1)}
    for path in sorted(paths):
        children[posixpath.dirname(path)].append(path)
    image_folders = set()
    for masks in sorted(path for path in paths if re.search(f"(?:{_MASKS})$", path, re.I)):
        images = next((each for each in children[posixpath.dirname(masks)] if _belong(files, each, masks)), None)
        if images is not None:
            account.leave_out_images("mask(s)", files, files.tree(masks), _REMEDY)
            files.folders = {
                path: span for path, span in files.folders.items() if not f"{path}/".startswith(masks + "/")
            }
            image_folders.add(images)
    return image_folders


def _belong(files: Files, images: str, masks: str) -> bool:
    """By the folders' names, and then by their files: classes may be called image and mask."""
    images_name, masks_name = (posixpath.basename(path).lower() for path in (images, masks))
    start = re.escape(re.sub(f"[ _-]?(?:{_MASKS})$", "", masks_name))
    if not re.fullmatch(rf"{start}(?:[ _-]?(?:{_IMAGES}))?", images_name):
        return False
    image_keys, mask_keys = (
        [_key(files.names[each]) for each in files.tree(path).tolist()] for path in (images, masks)
    )
    known = set(image_keys)
    return bool(mask_keys) and 2 * sum(key in known for key in mask_keys) >= len(mask_keys)


def _key(path: str) -> str:
    """What an image's name shares with its mask's: its numbers, or else its stem without the word for its kind."""
    stem = re.sub(f"[ _.-]?(?:{_IMAGES}|{_MASKS})", "", posixpath.splitext(posixpath.basename(path))[0].lower())
    return " ".join(re.findall(r"\d+", stem)) or stem.strip(" _.-")


def among(names: list[str]) -> list[str]:
    """Of one folder's images, those that are named as the mask of another."""
    marked = [(name, found[1]) for name in names if "mask" in name and (found := re.match(r"(.+)[_-]mask", name))]
    stems = {posixpath.splitext(name)[0] for name in names} if marked else set()
    return [name for name, stem in marked if stem in stems]
