"""What the names of files and folders say: whether they are of images or of masks."""

import functools
import posixpath
import re

_IMAGE_WORD = r"images?|imgs?|leftimg|originals?|inputs?|photos?|rgb"
_MASK_WORD = (
    r"masks?|labels?|lbls?|ann|anns|anno|annots?|annotations?|gts?|gtfine|groundtruths?|truths?|targets?|manual|"
    r"trimaps?|seg|segs|segmaps?|segmentations?|semantic"
)
_SPLIT_WORD = r"trainval|train(?:ing)?|val(?:id(?:ation)?)?|test(?:ing)?"
_RUN_TOGETHER = re.compile(rf"({_SPLIT_WORD}|seg|segmentation|jpeg)({_IMAGE_WORD}|{_MASK_WORD}|class|object)")
_OF_THE_WHOLE_SET = {"data", "dataset", "datasets"}
# Masks of objects, masks that are coloured to be looked at, and second sets of masks.
_SECOND_CHOICE = re.compile(r"objects?|instances?|panoptic|vis\w*|overlays?|colou?r\w*|rgb|aug|coarse")
_ANY_WORD = re.compile(rf"(?<![a-z])(?:{_IMAGE_WORD}|{_MASK_WORD}|{_SPLIT_WORD})(?![a-z])")
_MASK_FILE = re.compile(rf"(?i:(?:^|.*[^a-z])(?:{_MASK_WORD})(?:_?\d)?|(?:{_MASK_WORD})[^a-z].*)|.*_L")
IMAGES = "images"


def stem_of(path: str) -> str:
    return posixpath.splitext(posixpath.basename(path))[0]


def _words_of(name: str) -> list[str]:
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z]{2})", " ", name).lower()
    words: list[str] = []
    for word in re.findall(r"[^\W\d_]+|\d+", spaced):
        parts = _RUN_TOGETHER.fullmatch(word)
        words += parts.groups() if parts else [word]
    return words


def in_words(path: str) -> str:
    """With spaces where words run together, so that trainImages/ and valannot/ show their splits."""
    return "/".join(" ".join(_words_of(name)) for name in path.split("/"))


def role_of_name(name: str) -> str:
    """IMAGES, or for a folder of masks its name without the split, or "" if the name tells nothing."""
    words = _words_of(name)
    if any(re.fullmatch(_MASK_WORD, word) for word in words) and not _OF_THE_WHOLE_SET.intersection(words):
        return " ".join(word for word in words if not re.fullmatch(_SPLIT_WORD, word))
    return IMAGES if any(re.fullmatch(_IMAGE_WORD, word) for word in words) else ""


@functools.lru_cache(256)
def role_of_folder(path: str) -> str:
    """That of the innermost name that has one."""
    return next(filter(None, map(role_of_name, reversed(path.split("/")))), "")


def is_second_choice(role: str) -> bool:
    return any(map(_SECOND_CHOICE.fullmatch, role.split()))


def is_named_as_a_mask(path: str) -> bool:
    return bool(_MASK_FILE.fullmatch(stem_of(path)))


def without_role_words(text: str) -> str:
    """What is left of a name without such words as image, mask and train."""
    return " ".join(re.findall(r"[^\W_]+", _ANY_WORD.sub(" ", text.lower())))
