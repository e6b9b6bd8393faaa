"""Which files make a sample together, by their paths. Files are known by their numbers in a list of paths."""

import collections
import posixpath
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from packtool.errors import OptionError, some
from packtool.pack import IMAGE
from packtool.sources import vocabulary
from packtool.sources.files import patterns
from packtool.sources.layout import marks, pairing, roles
from packtool.sources.layout.marks import Marked
from packtool.sources.vocabulary import DEPTH, DEPTH_EXTENSIONS


class Rivals(NamedTuple):
    """Files of one role that would take the same partner."""

    role: str
    files: list[Marked]
    partner: Marked


class Grouping(NamedTuple):
    """`files` has those of each role. For each role but the first, `partners` has its file by that of the image."""

    files: dict[str, list[Marked]]
    partners: dict[str, dict[int, int]]
    rivals: list[Rivals]

    @property
    def score(self) -> int:
        """How many files it explains."""
        return sum(map(len, self.partners.values())) + sum(len(each.files) for each in self.rivals)

    def patterns(self, role: str) -> list[str]:
        return list(dict.fromkeys(each.pattern for each in self.files[role]))


def _paired(images: Sequence[Marked], others: Sequence[Marked]) -> pairing.Pairs:
    """By the names as they are, unless more of them fit without such endings as x4, _LR and _0.8, or without zeros."""
    found, tried = [], []
    for spelled, spelled_too in ((str, str), (marks.bare,) * 2, (marks.first_part, str), (marks.unpadded,) * 2):
        own, theirs = [spelled(each.rest) for each in images], [spelled_too(each.rest) for each in others]
        if (own, theirs) in tried:
            continue
        tried.append((own, theirs))
        found.append(pairing.within_folders(pairing.pair(own, theirs), own, theirs))
        if len(found[0].mask_of) == len(images) == len(others):
            break
    best = max(found, key=lambda pairs: len(pairs.mask_of) + sum(max(map(len, each)) for each in pairs.rivals))
    if (images[0].word, others[0].word) != ("a", "b"):
        return best
    # Unpaired sets are called A and B too, and horse1 is not the partner of zebra1.
    own, theirs = ([vocabulary.without_its_domain(each.rest) for each in files] for files in (images, others))
    return best._replace(mask_of={at: to for at, to in best.mask_of.items() if own[at] == theirs[to]})


def _grouped(files: dict[str, list[Marked]]) -> Grouping:
    found, images = Grouping(files, {}, []), files[IMAGE]
    for role, others in list(files.items())[1:]:
        pairs = _paired(images, others)
        found.partners[role] = {images[at].number: others[to].number for at, to in pairs.mask_of.items()}
        for own, theirs in pairs.rivals:
            one, other = [images[at] for at in own], [others[at] for at in theirs]
            found.rivals.append(Rivals(IMAGE, one, other[0]) if len(one) > 1 else Rivals(role, other, one[0]))
    return found


def _by_sides(marking: list[Marked]) -> Grouping | None:
    sides = collections.defaultdict(list)
    for each in marking:
        if each.side == DEPTH or not each.rest.lower().endswith(DEPTH_EXTENSIONS):
            sides[each.side].append(each)
    most = max(map(len, sides.values()), default=0)
    chosen = roles.roles_of_sides([side for side, own in sides.items() if 20 * len(own) >= most])
    letters = [side for side in chosen.values() if len(sides[side][0].word) == 1]
    if not chosen or len(letters) == 1:  # A says nothing without B
        return None
    return _grouped({role: sides[side] for role, side in chosen.items()})


def found_in(paths: Sequence[str]) -> Grouping | None:
    """By the reading of the paths that explains the most."""
    best = None
    for grouping in filter(None, map(_by_sides, marks.markings(paths) if paths else ())):
        best = grouping if grouping.score > (best.score if best else 0) else best
        if best and sum(map(len, best.partners.values())) + len(best.files[IMAGE]) >= len(paths):
            break
    return best


def with_further_roles(grouping: Grouping, paths: Sequence[str]) -> Grouping:
    """Other files, of which most samples have one: normals/ beside rgb/, or blur_gamma/ beside blur/."""
    paired = {number for own in grouping.partners.values() for pair in own.items() for number in pair}
    images = [each for each in grouping.files[IMAGE] if each.number in paired]
    folders = {name for each in images for name in paths[each.number].split("/")[:-1]}
    words = {word.text for each in images for word in vocabulary.words_with_sides(each.rest)}
    spare = collections.defaultdict(list)
    for number in (number for number in range(len(paths)) if number not in paired):
        own = marks.by_what_differs(number, paths[number], folders, words)
        if not paths[number].lower().endswith(DEPTH_EXTENSIONS) or vocabulary.side_of(own.word) == DEPTH:
            spare[own.word].append(own)
    files, partners = dict(grouping.files), dict(grouping.partners)
    for word, others in sorted(spare.items()):
        found = _grouped({IMAGE: images, "": others}) if word and 2 * len(others) >= len(images) > 0 else None
        if found and 2 * len(found.partners[""]) > len(images):
            name, taken = roles.further_name(word, files), {each.number for each in others}
            files = {role: [each for each in own if each.number not in taken] for role, own in files.items()}
            files[name], partners[name] = others, found.partners[""]
    return Grouping(files, partners, grouping.rivals)


def _named_by(paths: Sequence[str], where: str) -> Iterable[int]:
    """A folder or a pattern. Failing that, a word of a folder's name, or else of a file's: LR in DIV2K_train_LR."""
    if found := patterns.named_by(paths, where):
        return found
    for part in (posixpath.dirname, vocabulary.stem_of):
        words = ([word.text for word in vocabulary.words_with_sides(part(path))] for path in paths)
        if found := [number for number, own in enumerate(words) if where.lower() in own]:
            break
    return found


def stated(paths: Sequence[str], wanted: dict[str, list[str]], root: object) -> Grouping:
    """As --role says. A file that two roles name, as *.png and *_d.png do, is of the one that names fewer."""
    named: dict[str, dict[int, str]] = {}
    for role, places in wanted.items():
        places = [where.removeprefix(f"{root}/") for where in places]
        named[role] = {number: where for where in places for number in _named_by(paths, where)}
    files = {}
    for role, own in named.items():
        narrower = {
            number for other in named if other != role and len(named[other]) <= len(own) for number in named[other]
        }
        files[role] = [marks.by_a_pattern(at, paths[at], own[at]) for at in sorted(own.keys() - narrower)]
        if not files[role]:
            which = "only files that another role names too" if own else f"none of the images, such as {some(paths, 2)}"
            raise OptionError(f"{root}: --role {role}={some(wanted[role])} names {which}.")
    return _grouped(files)
