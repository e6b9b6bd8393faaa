"""The part of a path that says which of a sample's images a file is: a folder, or a word of its own name."""

import fnmatch
import functools
import glob
import posixpath
import re
from collections.abc import Callable, Collection, Iterator, Sequence
from typing import NamedTuple

from packtool.sources import vocabulary
from packtool.sources.layout.roles import UNNAMED
from packtool.sources.vocabulary import PLAIN, Word

_SEPARATORS = " ._-"
_LOOKED_AT_STEMS = 2000


class Marked(NamedTuple):
    """`rest` is the path without its mark, to compare with others. `pattern` fits the files that are marked alike."""

    number: int
    side: str
    word: str
    rest: str
    pattern: str
    scale: str  # as a folder's name or SRF_4 gives it, or ""


def _without(name: str, start: int, end: int) -> str:
    before, after = name[:start].rstrip(_SEPARATORS), name[end:].lstrip(_SEPARATORS)
    return f"{before}_{after}" if before and after else before + after


def _without_scale(name: str, is_a_stem: bool = False) -> str:
    return _without(name, *found.span()) if (found := vocabulary.scale_in(name, is_a_stem)) else name


def _for_any_split(name: str) -> str:
    """DIV2K_*_HR for DIV2K_train_HR."""
    word = next((each for each in vocabulary.words_with_sides(name) if vocabulary.is_split(each.text)), None)
    return f"{glob.escape(name[: word.start])}*{glob.escape(name[word.end :])}" if word else glob.escape(name)


@functools.lru_cache(4096)
def _folder_marks(folder: str, at: int | None, word: Word | None) -> tuple[str, str, str]:
    """The rest, the pattern and the scale of a folder's path, whose name number `at` is the mark."""
    rest, pattern, scale = [], "", ""
    for place, name in enumerate(folder.split("/") if folder else ()):
        found = vocabulary.scale_in(name)
        scale = found[found.lastindex or 0] if found else scale
        pattern += f"{_for_any_split(name)}/" if found or place == at else "" if pattern.endswith("*/") else "*/"
        rest.append(_without_scale(_without(name, word.start, word.end) if word and place == at else name))
    return "/".join(filter(None, rest)), pattern.removeprefix("*/").removesuffix("*/"), scale


def _stem_pattern(stem: str, extension: str, spans: Sequence[tuple[int, int]]) -> str:
    """These stretches of the name, with the separators around them, and * for all else."""
    kept = {at for start, end in spans for at in range(start, end)}
    kept |= {at for start, end in spans for at in (start - 1, end) if 0 <= at < len(stem) and stem[at] in _SEPARATORS}
    pattern = re.sub(r"\*+", "*", "".join(stem[at] if at in kept else "*" for at in range(len(stem))))
    return pattern if pattern.endswith("*") else pattern + extension


def marked(number: int, path: str, word: Word | None, at: int | None = None) -> Marked:
    """`word` is in the folder's name number `at`, or else in the file's own. With `at` alone, that name is the mark."""
    folder, name = posixpath.split(path)
    (stem, extension), spans = posixpath.splitext(name), []
    rest, pattern, scale = _folder_marks(folder, at, word if at is not None else None)
    if found := vocabulary.scale_in(stem, is_a_stem=True):
        is_sure = found[0].lower().startswith("srf")  # box4 may be any box
        scale, spans = found[1] if is_sure else scale, [found.span()] * is_sure
    if word and at is None and (found := re.fullmatch(r"(?i).*\d[_-]lr([2-8])", stem)):  # as in Canon_001_LR4
        word, scale = word._replace(end=len(stem)), found[1]
    if word and at is None:
        spans.append((word.start, word.end))
    if spans:
        pattern += _stem_pattern(stem, extension, spans)
    elif at is None:
        pattern += f"*{extension}"
    if word and at is None:
        stem = _without(stem, word.start, word.end) or "_"
    side, text = (word.side, word.text) if word else (UNNAMED, "")
    return Marked(number, side, text, posixpath.join(rest, stem + extension), pattern.rstrip("/"), scale)


def bare(path: str) -> str:
    """Without a scale or a word of a pair at an end of the file's name, as 0001 for 0001x4 and for 0001_LR."""
    folder, name = posixpath.split(path)
    stem, extension = posixpath.splitext(name)
    stem = _without_scale(stem, is_a_stem=True) or stem
    if word := next((each for each in _outer_words(stem) if each.side and len(each.text) > 1), None):
        stem = _without_scale(_without(stem, word.start, word.end), is_a_stem=True) or stem
    return posixpath.join(folder, stem + extension)


def first_part(path: str) -> str:
    """1400 for 1400_0.8_0.2, whose other parts say how it was made from that image."""
    folder, name = posixpath.split(path)
    stem, extension = posixpath.splitext(name)
    return posixpath.join(folder, (found[1] if (found := re.fullmatch(r"(\d+)_[\d._]+", stem)) else stem) + extension)


def unpadded(path: str) -> str:
    """`bare`, and without the zeros before a number, as 3 for 0003x4."""
    folder, name = posixpath.split(bare(path))
    return posixpath.join(folder, re.sub(r"(?<!\d)0+(?=\d)", "", name))


def _outer_words(stem: str) -> list[Word]:
    words = vocabulary.words_with_sides(stem)
    return [each for each in words[-1:] if each.end == len(stem)] + [each for each in words[:1] if not each.start]


def shared_depth(paths: Sequence[str]) -> int:
    """How many folders lie around all the files. Their names tell nothing of any."""
    around = posixpath.commonpath(list({posixpath.dirname(path) for path in paths}))
    return around.count("/") + 1 if around else 0


@functools.lru_cache(4096)
def _folder_word(folder: str, skipped: int, end: int) -> tuple[Word | None, int | None]:
    names = list(enumerate(folder.split("/")))[skipped:]
    found = [(word, at) for at, name in names if (word := vocabulary.pair_word(name))]
    return found[end] if found else (None, None)


def _stem_word(path: str, end: int) -> tuple[Word | None, None]:
    words = [word for word in vocabulary.words_with_sides(vocabulary.stem_of(path)) if word.side]
    words = [word for word in words if word.side != PLAIN] or words
    depths = [word for word in words if word.side == vocabulary.DEPTH]  # as in 1_depth_gt
    return (depths or words)[end] if words else None, None


def markings(paths: Sequence[str]) -> Iterator[list[Marked]]:
    """The ways to read the paths: by the innermost or outermost folder with a word of a pair, and by the last or first
    such word in the files' names. One that marks too few files, or repeats another, is passed over."""
    skipped, earlier = shared_depth(paths), []
    readings: list[Callable[[str], tuple[Word | None, int | None]]] = [
        lambda path: _folder_word(posixpath.dirname(path), skipped, -1),
        lambda path: _folder_word(posixpath.dirname(path), skipped, 0),
        lambda path: _stem_word(path, -1),
        lambda path: _stem_word(path, 0),
    ]
    tried = paths[:: len(paths) // _LOOKED_AT_STEMS * 2 + 1]  # an odd step, since the sides may alternate
    for read in readings:
        words = list(map(read, tried))
        if words not in earlier and 10 * sum(bool(word and word.side != PLAIN) for word, _ in words) >= len(tried):
            earlier.append(words)
            yield [marked(number, path, *read(path)) for number, path in enumerate(paths)]


def by_what_differs(number: int, path: str, folders: Collection[str], words: Collection[str]) -> Marked:
    """For a file of a further role. Its mark is a folder's name, or else words, that the first role's paths lack."""
    names = path.split("/")
    if places := [at for at, name in enumerate(names[:-1]) if name not in folders]:
        own = [each for each in vocabulary.words_with_sides(names[places[0]]) if not vocabulary.is_split(each.text)]
        own, at = [each for each in own if each.text not in words] or own, places[0]
    else:
        own, at = (
            [each for each in vocabulary.words_with_sides(vocabulary.stem_of(path)) if each.text not in words],
            None,
        )
    if not own:
        return marked(number, path, None, at)
    text = names[-1 if at is None else at][own[0].start : own[-1].end]
    return marked(number, path, Word(text.lower(), own[0].start, own[-1].end, UNNAMED), at)


def by_a_pattern(number: int, path: str, pattern: str) -> Marked:
    """For a file that --role names. Its rest lacks what the pattern spells out, but for a split."""
    *folders, name = path.split("/")
    parts, (stem, extension) = [part for part in pattern.split("/") if part.strip("*")], posixpath.splitext(name)
    is_named = [any(_fits(folder, part) for part in parts) for folder in folders]
    rest = [
        vocabulary.split_in(own, loosely=True) if is_so else own for own, is_so in zip(folders, is_named, strict=True)
    ]
    if parts and _fits(name, parts[-1]):
        literal = re.sub(r"\.(?:\w{3,4}|\*)$", "", parts[-1]).split("*")
        stem = (stem.removeprefix(literal[0]).removesuffix(literal[-1]) if literal[1:] else "") or "_"
    elif not any(is_named):
        return _by_a_word(number, path, pattern.lower())
    own = marked(number, path, None, max((at for at, is_so in enumerate(is_named) if is_so), default=None))
    return own._replace(rest=posixpath.join(*map(_without_scale, rest), stem + extension))


def _fits(name: str, pattern: str) -> bool:
    return name == pattern or fnmatch.fnmatchcase(name, pattern)


def _by_a_word(number: int, path: str, text: str) -> Marked:
    for at, name in (*reversed(list(enumerate(path.split("/")[:-1]))), (None, vocabulary.stem_of(path))):
        if words := [each for each in vocabulary.words_with_sides(name) if each.text == text]:
            return marked(number, path, words[-1], at)
    return marked(number, path, None)
