"""Whether a folder of images is a segmentation set, for a conversion that names no kind."""

import posixpath

from packtool.errors import SampleError
from packtool.images import blur
from packtool.sources import vocabulary
from packtool.sources.formats.segmentation import locating, mask_files
from packtool.sources.formats.segmentation.survey import MOST_COLORS, content_of
from packtool.sources.layout import pairing
from packtool.sources.options import SourceOptions
from packtool.sources.vocabulary import is_split
from packtool.storage.place import Place

_TRIED_PAIRS = 5


def a_mask_among(folder: Place, paths: list[str], options: SourceOptions) -> str:
    """The path of one, or "". Classes may be called face and face_mask, so the images' folders must fit too,
    or else the files' content."""
    try:
        located = locating.find_masks(paths)
    except locating.NoMasksError:
        return _in_one_of_several_folders(paths)
    images = [paths[number] for number in locating.find_images(paths, [*located.masks, *located.other_masks])[0]]
    masks = [paths[number] for number in located.masks]
    pairs = pairing.pair(images, masks).mask_of
    if not pairs or 2 * len(pairs) < min(len(images), len(masks)):
        return ""
    image, mask = next((images[at], masks[other]) for at, other in pairs.items())
    home = posixpath.dirname(image)
    if vocabulary.is_second_choice(
        vocabulary.role_of_folder(posixpath.dirname(mask))
    ):  # such as pictures with boxes drawn in
        return ""
    is_a_home_of_images = vocabulary.role_of_folder(home) == vocabulary.IMAGES or is_split(posixpath.basename(home))
    if located.told != locating.BY_EXTENSION and (is_a_home_of_images or home in ("", posixpath.dirname(mask))):
        return mask
    tried = list(pairs.items())[:: -(-len(pairs) // _TRIED_PAIRS)] if 4 * len(pairs) >= len(images) else []
    are_masks = [_has_few_values(folder / masks[other], options) for _, other in tried]
    return mask if 2 * sum(are_masks) > len(are_masks) else ""


def _in_one_of_several_folders(paths: list[str]) -> str:
    """Beside a folder that is called images. The conversion will ask which of them it is."""
    role_of = {path: vocabulary.role_of_folder(posixpath.dirname(path)) for path in paths}
    masks = [path for path, role in role_of.items() if role not in ("", vocabulary.IMAGES)]
    return masks[0] if masks and vocabulary.IMAGES in role_of.values() else ""


def _has_few_values(file: Place, options: SourceOptions) -> bool:
    """A photograph may be there in two formats."""
    try:
        mask = mask_files.read(file.read_small(options.max_record_bytes), options.max_pixels)
    except SampleError:
        return False
    return len(blur.values_in(mask.values)) <= MOST_COLORS or content_of(mask).is_black_and_white
