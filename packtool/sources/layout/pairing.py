"""Which mask, or which other half of a pair, belongs to which image, by their paths alone."""

import collections
import functools
import itertools
import posixpath
import re
from collections.abc import Sequence
from typing import NamedTuple

from packtool.sources import vocabulary
from packtool.sources.names import composed
from packtool.sources.vocabulary import split_in


class Pairs(NamedTuple):
    """Files are known by their places in the two lists of paths."""

    mask_of: dict[int, int]
    doubtful_images: set[int]  # their names fit several masks, or they share the name of one with another image
    rivals: list[tuple[list[int], list[int]]]  # for each name that is in doubt: its images and its masks


def pair(images: Sequence[str], masks: Sequence[str]) -> Pairs:
    """By the strictest way of comparing names that pairs the most files."""
    best = Pairs({}, set(), [])
    for stems in (_exact_stems, _loose_stems, _loosest_stems):
        image_stems, mask_stems = stems(images), stems(masks)
        for key_of_folder in (_folder_key, _split_key, lambda folder: ""):
            image_keys, mask_keys = (
                [(key_of_folder(posixpath.dirname(path)), stem) for path, stem in zip(paths, own, strict=True)]
                for paths, own in ((images, image_stems), (masks, mask_stems))
            )
            found = _by_keys(image_keys, mask_keys)
            agreed = {at: mask for at, mask in found.mask_of.items() if _may_share_a_split(images[at], masks[mask])}
            if len(agreed) > len(best.mask_of) or not any(best):
                best = found._replace(mask_of=agreed)
            if len(best.mask_of) == min(len(images), len(masks)):
                return best
    return best


def _by_keys(image_keys: list[tuple[str, str]], mask_keys: list[tuple[str, str]]) -> Pairs:
    image_counts, mask_counts = collections.Counter(image_keys), collections.Counter(mask_keys)
    mask_at, found = {key: at for at, key in enumerate(mask_keys)}, Pairs({}, set(), [])
    for at, key in enumerate(image_keys):
        if image_counts[key] == mask_counts[key] == 1:
            found.mask_of[at] = mask_at[key]
        elif mask_counts[key]:
            found.doubtful_images.add(at)
    rivals = {image_keys[at]: (list[int](), list[int]()) for at in sorted(found.doubtful_images)}
    for side, keys in enumerate((image_keys, mask_keys) if rivals else ()):
        for at in (at for at, key in enumerate(keys) if key in rivals):
            rivals[keys[at]][side].append(at)
    return found._replace(rivals=list(rivals.values()))


def within_folders(pairs: Pairs, images: Sequence[str], masks: Sequence[str]) -> Pairs:
    """Without those that join two scenes, each of which has a folder on both sides."""
    own, theirs = ([_folder_key(posixpath.dirname(path)) for path in paths] for paths in (images, masks))
    shared = {*own} & {*theirs}
    kept = {at: to for at, to in pairs.mask_of.items() if own[at] == theirs[to] or not {own[at], theirs[to]} & shared}
    return pairs._replace(mask_of=kept)


def _may_share_a_split(image: str, mask: str) -> bool:
    one, other = (_split_key(posixpath.dirname(path)) for path in (image, mask))
    return one == other or not one or not other


def _exact_stems(paths: Sequence[str]) -> list[str]:
    return [composed(vocabulary.stem_of(path)) for path in paths]


def _loose_stems(paths: Sequence[str]) -> list[str]:
    return _distinctive_words([re.findall(r"[^\W_]+", stem.lower()) for stem in _exact_stems(paths)])


def _loosest_stems(paths: Sequence[str]) -> list[str]:
    """The letters of t007 are a word too. nnU-Net ends the name of each image with its channel, which is dropped."""
    stems = _exact_stems(paths)
    if all(stem.endswith("_0000") for stem in stems):
        stems = [stem.removesuffix("_0000") for stem in stems]
    return _distinctive_words([re.findall(r"[^\W\d_]+|\d+", stem.lower()) for stem in stems])


def _distinctive_words(names: list[list[str]]) -> list[str]:
    """Without words such as mask, and without those that all the names begin or end with. Numbers always stay."""
    for _ in ("from the end", "from the start"):
        names = [words[::-1] for words in names]
        columns = zip(*(words[:-1] for words in names), strict=False)  # one word is always left
        count = sum(1 for _ in itertools.takewhile(lambda own: len({*own}) == 1 and not own[0].isdecimal(), columns))
        names = [words[count:] for words in names]
    return [vocabulary.without_role_words(" ".join(words)) for words in names]


@functools.lru_cache(256)
def _split_key(folder: str) -> str:
    """The same for val/ and validation/, and for train/ and trainannot/."""
    splits = map(split_in, reversed(vocabulary.in_words(folder).split("/")))
    return next(filter(None, splits), "")[:3]


@functools.lru_cache(256)
def _folder_key(folder: str) -> str:
    """The same for a/images/train and a/train_masks."""
    names = (
        vocabulary.without_role_words(composed(name)) for name in folder.split("/") if not vocabulary.role_of_name(name)
    )
    return "/".join([_split_key(folder), *filter(None, names)])
