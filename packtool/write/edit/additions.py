"""What --append will add to each split. Nothing is written here."""

import dataclasses
from dataclasses import dataclass
from typing import Any, NamedTuple

from packtool import kernel
from packtool.amounts import counted
from packtool.errors import OptionError, SampleError, SourceError, printable, some
from packtool.images import statistics
from packtool.pack import LONE_SPLIT, Manifest, description, older
from packtool.pack.edits import edits_of
from packtool.pack.pack import Pack
from packtool.pack.roles import as_role
from packtool.pack.samples import stored_bytes
from packtool.pack.usual_fields import is_segmentation
from packtool.sources.opening import open_splits, with_indices
from packtool.sources.options import TABLE_OPTIONS
from packtool.sources.report import Report
from packtool.sources.splits import Indexed
from packtool.sources.tables import split_columns
from packtool.sources.vocabulary import is_same_split, is_split, training_first
from packtool.storage.place import Place
from packtool.write.classes import Classes
from packtool.write.convert.prepare import Preparation
from packtool.write.convert.shards import number_of
from packtool.write.edit import merging
from packtool.write.edit.classes import grown_classes, known_classes
from packtool.write.edit.selection import Selection, select
from packtool.write.options import Options, takes
from packtool.write.plan import jobs
from packtool.write.plan.choices import Choices, as_recorded, with_recorded
from packtool.write.plan.jobs import Plan, Split


@dataclass
class Addition:
    """What one split of the source brings. `pack` is None for a new split, and `split` if it has nothing new."""

    folder: Place
    pack: Pack | None
    split: Split | None = None
    selection: Selection | None = None  # where both the source and OUT have this split

    @property
    def rows(self) -> description.Rows:
        """For the summary."""
        return self.selection.rows if self.selection else []


class Additions(NamedTuple):
    each: list[Addition]
    classes: Classes
    report: Report
    options: Options
    shares_names: bool  # a name is the same file in any split, as where a table's column makes them

    @property
    def plan(self) -> Plan:
        return Plan([addition.split for addition in self.each if addition.split], self.report, self.options)


def plan_additions(kind: str, place: Place, out: Place, packs: dict[str, Pack], options: Options) -> Additions:
    packs = {name: packs[name] for name in sorted(packs, key=training_first)}
    first = next(iter(packs.values()))
    choices = Choices(kind, _with_the_packs_options(kind, options, first.manifest, out), first.manifest)
    kernel.chosen_path()
    found, report = open_splits(kind, place, choices.options, first.manifest.classes or ())
    report.decide()
    sources = {name: with_indices(source, choices.options.shuffle is not None) for name, source in found.items()}
    choices.settle_by(next(iter(sources.values())))
    if "" in packs and "" in sources:
        _check_same_split(report.stated_split, first.manifest, place, out)
    sources = _under_the_packs_names(sources, report.lone_split, packs, place, out)
    recipes = first.manifest.recipes
    known = known_classes(out, [pack.manifest for pack in packs.values()])
    for source in sources.values():
        _check_same_task(source, first.manifest, place, out)
        jobs.check_same_roles(source, recipes, place, out)
    classes = grown_classes(known, choices.classes, next(iter(sources.values())), first.manifest, place)
    for topic in ("classes", "fields"):  # they are the pack's
        report.readings.pop(topic, None)
    if new := (classes.names or ())[len(first.manifest.classes or ()) :]:
        report.read_as(
            "classes", f"{counted(len(new), 'new one')}, numbered from {first.manifest.class_count}: {some(new, 20)}"
        )
    other_store = older.store_of(first.recipe, stored_bytes(first, 0))
    additions = [Addition(out / name, pack) for name, pack in packs.items() if name not in sources]
    for name, source in sources.items():
        preparation = jobs.preparation_of(source, place / name, choices, classes, recipes)
        preparation = dataclasses.replace(preparation, other_store=other_store)
        additions.append(_addition(name, source, preparation, out / name, packs.get(name), choices, report))
    additions.sort(key=lambda each: training_first(each.folder.name))
    return Additions(
        additions,
        classes,
        report,
        choices.options,
        bool(report.split_columns) or choices.options.is_given("split_column"),
    )


def _check_same_task(source: Indexed, old: Manifest, place: Place, out: Place) -> None:
    is_of = {
        "detection": (source.detection, old.detection),
        "segmentation": (source.segmentation, is_segmentation(old)),
    }
    for task, (of_source, of_pack) in is_of.items():
        if of_source != of_pack:
            raise SourceError(f"Only one of {place} and {out} is a {task} set, so they can't be one pack.")


def _with_the_packs_options(kind: str, options: Options, old: Manifest, out: Place) -> Options:
    """The new images are treated as the old ones were, and the same kind of source is read in the same way."""
    jobs.same_recipes(old, options, out)
    pictures = [as_role(old, name) for name, role in old.all_roles.items() if not role.recipe.depth]
    for each in pictures:
        _check_same_values(options, each, out)
    inherited: dict[str, Any] = {"shuffle": old.origin.shuffle, "input_range": old.origin.options.get("input_range")}
    inherited |= {name: old.origin.options.get(name) for name in ("color", "nodata", "with_") if takes(kind, [name])}
    if takes(kind, ["ignore_index"]):
        inherited["ignore_index"] = old.recipe.ignore_index
    recorded = as_recorded(kind, old.origin) if old.origin.kind == kind else {}
    if "split_column" not in old.origin.options and not any(map(split_columns.is_named_so, old.fields)):
        recorded.pop("split_column", None)  # a column that the first source lacked must not be passed over
    if ("labels" in old.origin.options) != bool(options.labels):
        recorded = {name: value for name, value in recorded.items() if name not in TABLE_OPTIONS}
    return with_recorded(kind, options, inherited | recorded)


def _check_same_values(options: Options, old: Manifest, out: Place) -> None:
    if options.mean is not None or options.normalize in ("imagenet", "unit"):
        channels = old.recipe.channels
        named = statistics.named(options.normalize, channels) if options.normalize else None
        given = named or statistics.given(options.mean, options.std, channels, old.recipe.value_range)
        if (given.mean, given.std) != (old.recipe.mean, old.recipe.std):
            raise OptionError(f"{out} has mean {old.recipe.mean} and std {old.recipe.std}, and --append keeps those.")
    own_color = old.origin.options.get("color") or ("rgb" if old.recipe.channels == 3 else "gray")
    if options.color and options.color != own_color:
        raise OptionError(f"{out} was not made with --color {options.color}, and --append keeps its channels.")


def _check_same_split(split: str, old: Manifest, place: Place, out: Place) -> None:
    """For a source of one split and one pack, where both say which they are."""
    own = old.origin.split or old.origin.options.get(LONE_SPLIT) or (out.name if is_split(out.name) else "")
    if split and own and split != own and not is_same_split(split, own):
        remedy = "Convert it into a pack of its own. To train on both, give the Reader a list of them"
        raise SourceError(
            f"{place} is the split {printable(split)}, and {out} is {printable(own)}. "
            f"{f'Append to {out.parent}' if old.origin.split else remedy}."
        )


def _under_the_packs_names(
    sources: dict[str, Indexed], lone: str, packs: dict[str, Pack], place: Place, out: Place
) -> dict[str, Indexed]:
    """`lone` is what a source of one split calls that, if anything."""
    if "" not in packs and lone:
        sources = {lone: sources[""]}
    if "" not in packs and "" not in sources:  # valid/ goes on in val/
        names = {
            name: [each for each in packs if each not in sources and is_same_split(name, each)] for name in sources
        }
        renamed = {
            name if name in packs or len(names[name]) != 1 else names[name][0]: each for name, each in sources.items()
        }
        sources = renamed if len(renamed) == len(sources) else sources
    if "" in sources and "" not in packs:
        raise SourceError(
            f"{out} holds a pack for each split, and {place} is one. Append to one of them: "
            f"{some(list(packs.values()))}."
        )
    if "" in packs and "" not in sources:
        raise SourceError(
            f"{place} has the splits {some(list(sources))}, and {out} is one pack. Name one split as SRC, or the "
            "folder of all the packs as OUT. If a table's column made them, --split-column none joins them."
        )
    return sources


def _addition(
    name: str, source: Indexed, preparation: Preparation, folder: Place, pack: Pack | None, choices: Choices,
    report: Report,
) -> Addition:  # fmt: skip
    addition, skips = Addition(folder, pack), choices.options.on_error == "skip"
    if pack is None:
        jobs.check_listing(source, report.source / name, skips)
        addition.split = jobs.split_of(name, source, preparation, folder, choices, report, skips)
        return addition
    edits = edits_of(folder, pack.manifest)
    addition.selection = select(pack, edits, source, preparation, choices.options, report.source)
    if not (new := addition.selection.source).count:
        return addition
    for field in pack.manifest.fields:
        pack.column(field)  # damage shows before the work
    _check_fields(pack, new, preparation, report.source / name, report)
    split = jobs.split_of(name, new, preparation, folder, choices, report, skips)
    label = pack.manifest.fields.get("label")
    addition.split = dataclasses.replace(
        split,
        job=dataclasses.replace(split.job, first_number=max(map(number_of, pack.manifest.image.shards)) + 1),
        draft=dataclasses.replace(
            split.draft,
            only_fields=frozenset(pack.manifest.fields),
            is_multi_label=split.draft.is_multi_label or bool(label and label.shape == (None,)),
        ),
    )
    return addition


def _check_fields(pack: Pack, new: Indexed, preparation: Preparation, where: Place, report: Report) -> None:
    """By the first new sample, so that a wrong source is refused before it is converted."""
    try:
        first = preparation(new.samples.load(0))
    except SampleError:
        return
    names = {"name", *first.fields}
    merging.require_fields(pack.manifest, names | first.last_fields.keys(), where)
    if extra := sorted(name for name in names - pack.manifest.fields.keys() if "/" not in name):
        report.note(f"{some(extra)} is left out, since the samples of {pack} lack it. To have it, use --overwrite.")
