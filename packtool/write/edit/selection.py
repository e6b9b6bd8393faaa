"""Which of a split's samples --append converts, by what the pack has and what --changed says."""

import collections
import functools
import itertools
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from packtool.amounts import counted
from packtool.arrays import Array
from packtool.errors import SampleError, SourceError, printable, some
from packtool.pack import description
from packtool.pack.edits import Edits
from packtool.pack.pack import Pack
from packtool.progress import bar
from packtool.sources.splits import Indexed
from packtool.sources.subset import Subset
from packtool.storage.place import Place
from packtool.write.convert.prepare import Preparation
from packtool.write.convert.shards import SKIP_HINT
from packtool.write.edit.comparison import Comparison, Finding, Outcome
from packtool.write.edit.matching import Matches
from packtool.write.options import Options
from packtool.write.plan import jobs

CHOICES = (
    "Pass --changed replace to take the source's, --changed keep to keep the pack's, or --changed add to have both."
)
DONE = {"replace": "replaced", "keep": "kept as they were", "add": "added beside the old ones"}
_CHANGES = (Outcome.OTHER_IMAGE, Outcome.OTHER_FIELDS)


class Selection(NamedTuple):
    source: Indexed  # what is to be converted
    replaces: dict[int, int]  # by its indices, the row whose place one takes
    unclaimed: Array  # rows whose image the source does not have under their name. It may have moved
    has_whole_source: bool
    rows: description.Rows  # for the summary


def select(
    pack: Pack, edits: Edits, source: Indexed, preparation: Preparation, options: Options, place: Place
) -> Selection:
    matches = Matches(pack, edits, source)
    matches.require_clear_names(source)
    source = replace(
        source, faults=[each for each in source.faults if not (each.is_unpaired and matches.has_name(each.name))]
    )
    jobs.check_listing(source, place, options.on_error == "skip")
    bars, threads = functools.partial(bar, is_shown=not options.quiet), jobs.probing_threads(options, place)
    comparison = Comparison(pack, edits, source, preparation, matches, threads, bars)
    findings, own_suffix = comparison.findings(place.is_remote), comparison.suffix or ""
    _refuse_doubts(findings, pack, source, options)

    suffixes, replaces = dict.fromkeys(np.flatnonzero(matches.rows < 0).tolist(), own_suffix), dict[int, int]()
    trusted = np.delete(matches.rows, [*suffixes, *findings])
    is_claimed = np.zeros(len(matches.index_of_row), bool)
    is_claimed[trusted] = True
    for index, (outcome, rows, _) in findings.items():
        is_claimed[rows] |= outcome not in (Outcome.NEW, Outcome.OTHER_IMAGE)
        if outcome in _CHANGES and options.changed == "add":
            suffixes[index] = _unused_suffix(matches, index)
        elif outcome is Outcome.NEW or (outcome in _CHANGES and options.changed == "replace"):
            suffixes[index] = own_suffix if outcome is Outcome.NEW else matches.suffixes.get(rows[0], "")
            replaces |= {index: rows[0]} if rows else {}
    indices, told = sorted(suffixes), _told(findings, trusted, matches, options.changed)
    return Selection(
        source.with_samples(
            Subset(source.samples, np.array(indices, np.int64), [suffixes[index] for index in indices])
        ),
        {at: replaces[index] for at, index in enumerate(indices) if index in replaces},
        matches.usable_rows[~is_claimed[matches.usable_rows]],
        2 * matches.absent < pack.samples and not own_suffix,
        [*told, ("names", f"row numbers, which for this source end in {own_suffix}")] if own_suffix else told,
    )


def _told(findings: dict[int, Finding], trusted: Array, matches: Matches, choice: str | None) -> description.Rows:
    """`trusted` are the rows of the known samples that were not decoded."""
    outcomes = collections.Counter(each.outcome for each in findings.values())
    decoded = len(findings) - outcomes[Outcome.NEW]
    counts = {
        "known": (decoded + len(trusted), f"with {decoded:,} decoded and compared"),
        "changed": (sum(outcomes[each] for each in _CHANGES), DONE.get(choice or "")),
        "dropped": (outcomes[Outcome.DROPPED] + int((matches.index_of_row[trusted] < 0).sum()), "which stay out"),
        "unreadable": (outcomes[Outcome.UNREADABLE], DONE["keep"]),
        "absent": (matches.absent if decoded + len(trusted) else 0, "which stay in the pack unless they have moved"),
    }
    return [(heading, f"{count:,}, {text}") for heading, (count, text) in counts.items() if count]


def _unused_suffix(matches: Matches, index: int) -> str:
    used = {matches.suffixes.get(row) for row in matches.all_rows(index).tolist()}
    return next(f"#{number}" for number in itertools.count(2) if f"#{number}" not in used)


def _refuse_doubts(findings: dict[int, Finding], pack: Pack, source: Indexed, options: Options) -> None:
    for index, (outcome, rows, detail) in findings.items():
        if outcome is Outcome.UNREADABLE and options.on_error != "skip" and options.changed != "keep":
            raise SampleError(f"{source.samples.where(index)}: {detail}. {SKIP_HINT}")
        if outcome is Outcome.OTHER_IMAGE and len(rows) > 1 and options.changed == "replace":
            raise SourceError(
                f"{source.samples.where(index)} could replace any of {len(rows)} samples of {pack} that were called "
                f"{printable(source.samples.name(index))}. Take the old one out with packtool relabel --drop, and pass "
                "--changed add."
            )
    changed = [index for index, each in findings.items() if each.outcome in _CHANGES]
    if changed and not options.changed:
        examples = some([f"{source.samples.name(index)} ({findings[index].detail})" for index in changed], 10)
        raise SourceError(
            f"{pack} has {counted(len(changed), 'sample')} by a name under which the source has another image or other "
            f"labels: {examples}. Nothing was appended. {CHOICES}"
        )
