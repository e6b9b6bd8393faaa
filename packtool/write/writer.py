"""packtool.Writer: a pack from anything that Python can loop over."""

import collections
import contextlib
import dataclasses
import math
import os
import weakref
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from PIL import Image

from packtool.arrays import Array
from packtool.errors import BadImage, OptionError, SampleError, SourceError, printable, some, warn
from packtool.images import decode, traits
from packtool.pack import IMAGE, Skipped
from packtool.pack.field_types import BOXES_FIELD, MASK_RUNS
from packtool.pack.normalisation import with_statistics
from packtool.sources import python_values
from packtool.sources.formats.dataset_rows import pixels_or_file
from packtool.sources.formats.segmentation.written import (
    are_black_and_white,
    has_mask_options,
    is_surely_of_classes,
    mask_of,
    written_mask,
)
from packtool.sources.layout.roles import depth_among
from packtool.sources.report import Report
from packtool.sources.splits import PixelMetadata, Sample
from packtool.storage import PathLike
from packtool.storage.paths import place_of
from packtool.stores import store_named
from packtool.write.classes import Classes
from packtool.write.commit import checks
from packtool.write.commit.draft import Draft
from packtool.write.commit.finishing import checked_manifests
from packtool.write.commit.target import Target
from packtool.write.convert import arrays
from packtool.write.convert.prepare import Preparation, Prepared, as_a_file
from packtool.write.convert.receipt import Receipt, receipt_of
from packtool.write.convert.shards import ShardWriter
from packtool.write.edit import losses, siblings
from packtool.write.options import check_nodata, checked
from packtool.write.plan.choices import Choices
from packtool.write.plan.role_recipes import RoleFacts, recipes_for

_NOT_FOR_A_WRITER = ("shuffle", "workers", "engine", "address", "dry_run", "repair", "changed")
_HELD_SAMPLES = 256


class Writer:
    """Packs whatever Python can loop over: `with Writer(path, **options) as writer: writer.add(image=array, label=3)`.

    The pack appears when the block ends without an exception, or at `close()`. Otherwise nothing is left behind. It
    works in the calling thread, does not resume or append, and needs `overwrite=True` for a folder that holds a pack.
    The first sample decides the channels, the dtype and the range of values, so a `ToTensor` image is not divided by
    255 again.

    Args:
        path: a new folder or URL for the pack.
        kinds: how fields move with their image, as in `{"depth": "mask"}`.
        roles: the names of each sample's further images, as in `["target"]`. One with `depth` or `disparity` in its
            name is depth.
        options: those of `convert`.
    """

    def __init__(
        self, path: PathLike, *, kinds: Mapping[str, str] | None = None, roles: Sequence[str] = (), **options: Any
    ) -> None:
        if refused := [name for name in _NOT_FOR_A_WRITER if name in options]:
            raise OptionError(f"A Writer takes samples as they come, so it has no {refused[0]}.")
        if options.get("append"):
            raise OptionError("A Writer can't append. Write a second pack, and give the Reader a list of both.")
        chosen = dataclasses.replace(checked("python", options), quiet=True)
        self._choices, self._kinds = Choices("python", chosen), python_values.checked_kinds(kinds)
        self._roles = python_values.checked_roles(roles)
        check_nodata(chosen, may_have_depth=bool(self._roles))
        if self._choices.options.normalize == "measured" and not self._choices.options.keeps_bands and not self._roles:
            _check_measurable(chosen.dtype or "uint8", chosen.store or "raw")
            self._choices.settle({"dtype": "uint8"})
        self._options, self._classes = self._choices.options, self._choices.classes or Classes()
        self._index_of = {name: index for index, name in enumerate(self._classes.names or ())}
        self._preparation: Preparation | None = None
        self._forms: dict[str, str] = {}
        self._has_names, self._has_lists = False, self._choices.labels_are_lists
        self._moments = collections.defaultdict[str, Any](int)
        self._offered = self._shards = 0
        self._held: list[tuple[Prepared, str]] = []
        self._parts: list[Receipt] = []
        self._skipped: list[Skipped] = []
        self._shard: ShardWriter | None = None
        self._open_files = contextlib.ExitStack()
        self._folder = place_of(path)
        self._report, self._has_only_empty_masks = Report(self._folder, self._options), True
        target = Target(self._folder, (), chosen.overwrite, "", "the program that wrote it with packtool.Writer")
        self._target: Target | None = target.__enter__()
        try:
            losses.require_consent(self._folder, target.packs(), [""], chosen.discard)
        except BaseException as error:
            target.__exit__(type(error))
            raise
        self._unclosed = weakref.finalize(self, _drop_unclosed, target, self._open_files, os.getpid())
        target.drop_unused({})

    def add(self, image: Any, label: Any = None, *, name: str | None = None, **fields: Any) -> None:
        """Add one sample. Each must have the same fields: numbers, arrays or text. After a refused one the Writer can
        go on.

        - `image`, and each role's, is an array or tensor (HW, HWC or CHW), a Pillow image, an encoded file's bytes or
          its path.
        - `label` is a number, a class name, or a list of either. Names are numbered in sorted order, or in that of
          `classes`.
        - `boxes=` makes a detection pack. Boxes in 0..1 need the option `box_units="fraction"`.
        - `mask=` makes a segmentation pack, from H x W whole numbers, a Pillow image, bytes or a `pathlib.Path`. Its
          values are ids, or 0 and 255 are black and white, unless the option `mask_values` says otherwise. Without such
          an option, an array beside a `label` or `boxes`, or with floats, bools, channels or soft edges, keeps its form
          and is no mask of classes.

        With `exif="apply"`, give fields as they lie on the unturned picture if `image` is a file or its bytes, and on
        the upright one if it is a Pillow image. Nothing can check that for a half turn or a mirror. A Pillow image that
        still has an EXIF rotation needs the option `boxes_on` with its boxes.
        """
        if self._target is None:
            raise OptionError("This Writer is closed.")
        if odd := [each for each in fields if each == "index" or "/" in each]:
            raise OptionError(f"A field can't be called {odd[0]!r}.")
        position, self._offered = self._offered, self._offered + 1
        name = str(position if name is None else name)
        try:
            others = python_values.taken_roles(fields, self._roles, self._options.max_record_bytes)
            sample = self._prepare(image, label, fields, others)
        except (SampleError, BadImage) as error:
            if self._options.on_error == "stop":
                raise SampleError(f"{self._folder}, sample {printable(name)}: {error}.") from None
            self._skipped.append(Skipped(position, name, str(error)))
            return
        try:
            self._store(sample, name)
        except BaseException:  # part of it may be written, so nothing after it can be trusted
            self._abandon()
            raise

    def close(self) -> None:
        """Finish the pack."""
        if self._target is None:
            return
        try:
            self._finish_shard()
            packs = checked_manifests([self._draft()], self._options, self._report)
            packs, _ = siblings.checked_as_splits(self._target, packs, self._options.duplicates)
            self._target.publish(packs)
        except BaseException:
            self._abandon()
            raise
        target, self._target = self._target, None
        self._unclosed.detach()
        target.__exit__(None)

    def __enter__(self) -> "Writer":
        return self

    def __exit__(self, kind: type[BaseException] | None, *exception: object) -> None:
        if kind:
            self._abandon()
        else:
            self.close()

    def _abandon(self) -> None:
        target, self._target = self._target, None
        self._unclosed.detach()
        self._open_files.close()
        if target:
            _drop(target)

    def _prepare(self, image: Any, label: Any, given: dict[str, Any], others: dict[str, Any]) -> Prepared:
        names, index_of = python_values.names_in(label), self._index_of
        if names:
            if new := [name for name in dict.fromkeys(names) if name not in index_of]:
                if self._classes.count is not None:
                    raise SampleError(f"its class {printable(new[0])} is not among those of {self._classes.origin}")
                index_of = index_of | {name: len(index_of) + at for at, name in enumerate(new)}
            label = index_of[label] if isinstance(label, str) else [index_of[name] for name in names]
        mask = None if "mask" in self._kinds else given.get("mask")
        if mask is not None and label is None and BOXES_FIELD not in given:
            self._look_at(mask)
        if has_class_mask := mask is not None and is_surely_of_classes(mask, self._options):
            given = given | {"mask": written_mask(mask, self._options)}
        fields = python_values.fields_of(given if label is None else {"label": label, **given})
        forms = {name: python_values.form_of(value) for name, value in fields.items()}
        if "label" in fields and fields["label"].size and self._classes.count is None:
            forms["label's kind"] = "names" if names else "numbers"
        self._check_forms(forms)
        found = list[str]()
        pixels = python_values.image_of(
            image, self._options.max_record_bytes, self._options.color == "all" or bool(others)
        )
        if isinstance(pixels, Image.Image) and self._options.keeps_bands and not others:
            pixels = as_a_file(pixels)
        if isinstance(pixels, Image.Image) and BOXES_FIELD in fields and decode.orientation_of(pixels) != 1:
            if not self._options.boxes_on:
                raise SampleError(
                    "it is a Pillow image with an EXIF rotation. Say which picture its boxes lie on, with "
                    "boxes_on='stored' for the one that Pillow gives, or boxes_on='upright'"
                )
            pixels = pixels_or_file(pixels)
        if others:
            pixels, others = _without_pillow(pixels), {name: _without_pillow(each) for name, each in others.items()}
        preparation = self._preparation or self._plan(pixels, others, fields, has_class_mask)
        if isinstance(pixels, Image.Image):
            pixels, found = preparation.from_pillow(pixels)
        is_gray = isinstance(pixels, np.ndarray) and pixels.shape[2] == 1
        if preparation.recipe.channels == 1 and not (is_gray or others or self._options.color or self._choices.like):
            raise SampleError("it is in colour, and the first image was gray. Pass color='rgb' or color='gray'")
        may_be_no_class_mask = mask is not None and not has_class_mask and not self._preparation
        preparation, sample = _prepared(preparation, Sample(pixels, fields, roles=others), may_be_no_class_mask)
        sample.traits.extend(found)
        inks = [colour for colour, trait in traits.INK.items() if trait in sample.traits]
        if inks and not self._preparation and not self._choices.like and not self._options.is_literal:
            self._choices.settle({"background": (255 * (inks[0] == "white"),) * 3})
            self._options = self._choices.options
            return self._prepare(
                image, names if isinstance(label, list) and names else names[0] if names else label, given, others
            )
        is_uint8 = isinstance(pixels, np.ndarray) and pixels.dtype == np.uint8 and not preparation.stated_range
        if (
            is_uint8
            and not preparation.bands
            and self._offered <= _HELD_SAMPLES
            and arrays.is_zero_and_one(np.asarray(pixels))
        ):
            sample.traits.append(traits.ZERO_AND_ONE)
        self._preparation, self._index_of, self._forms = preparation, index_of, self._forms | forms
        self._has_names |= bool(names)
        self._has_lists |= bool(names) and not isinstance(label, int)
        return sample

    def _look_at(self, mask: Any) -> None:
        """The first mask with anything on it tells whether they are black and white, as `convert` would find."""
        if self._has_only_empty_masks and not has_mask_options(self._options) and (self._classes.count or 0) <= 2:
            with contextlib.suppress(SampleError):  # it is reported with its sample
                values = mask_of(mask, self._options).values
                self._has_only_empty_masks = not values.any()
                if are_black_and_white([values]) and values.ndim == 2 and np.ndim(mask) in (0, 2):
                    self._choices.settle({"mask_values": "binary"})
                    self._options = self._choices.options

    def _check_forms(self, forms: dict[str, str]) -> None:
        own, first = ({name for name in each if name != "label's kind"} for each in (forms, self._forms))
        if self._preparation and own != first:
            raise SampleError(
                f"its fields are {some(sorted(own), 20) or 'none'}, and the first sample's are "
                f"{some(sorted(first), 20) or 'none'}"
            )
        for name, form in forms.items():
            if self._forms.get(name, form) != form:
                hint = ". With no objects, give an empty array of as many axes" if BOXES_FIELD in forms else ""
                raise SampleError(f"its {name} is {form}, and the first sample's is {self._forms[name]}{hint}")

    def _plan(self, image: Any, others: dict[str, Any], fields: dict[str, Any], has_class_mask: bool) -> Preparation:
        """From the first sample."""
        images, reading = [image] if isinstance(image, np.ndarray) else [], self._choices.band_reading
        if not reading and not others and not all(np.isfinite(each).all() for each in images):
            raise SampleError("its image holds NaN or infinity. With color='all', those are missing values")
        python_values.check_kinds_against(self._kinds, fields)
        python_values.refuse_mask_paths({name: value for name, value in fields.items() if name not in self._kinds})
        detection, where = BOXES_FIELD in fields, f"{self._folder}'s first image"
        unstated = {
            name: value for name, value in fields.items() if name not in self._kinds or name in ("label", BOXES_FIELD)
        }
        kinds = python_values.usual_kinds(unstated, has_class_mask, self._report) | self._kinds
        choices, recipes = self._choices, {}
        if others:
            choices.roles.clear()  # of a first sample that was refused
            facts = RoleFacts((IMAGE, *others), depth_among(dict.fromkeys(others, "")), {}, detection, kinds, where)
            recipes = recipes_for(facts, [Sample(image, fields, roles=others)], choices)
            recipe = recipes.pop(IMAGE)
        else:
            bands = [reading.bands_of(image, self._options.max_pixels)] if reading else []
            recipe = choices.recipe(detection, PixelMetadata(), images, bands, where, kinds)
        preparation = choices.preparation(recipe, self._classes, choices.boxes() if detection else None, kinds, recipes)
        return preparation.with_each(self._measuring_if_need_be)

    def _measuring_if_need_be(self, role: str, preparation: Preparation) -> Preparation:
        if measures := self._choices.roles.get(role, self._choices).measures(PixelMetadata()):
            _check_measurable(preparation.recipe.dtype, preparation.recipe.store)
        return dataclasses.replace(preparation, measures=measures)

    def _store(self, sample: Prepared, name: str) -> None:
        assert self._preparation
        if self._shard is None:
            self._shard = ShardWriter(self._folder, self._shards, self._preparation.shard_dtype, math.inf)
            self._open_files.callback(self._shard.discard)
        self._shard.write([sample.values])
        for role, each in sample.images.items():
            if each.moments is not None:
                self._moments[role] += each.moments
        self._held.append((sample._replace(values=np.broadcast_to(0, sample.values.shape)), name))
        if len(self._held) == _HELD_SAMPLES:
            self._fold()
            if not self._shards and len(self._parts) == 1:  # before much work is spent
                checks.of_samples(_HELD_SAMPLES, self._parts[0].counts, self._roles, self._options, self._report)
                self._report.decide()
        if self._shard.bytes + sample.values.nbytes > self._options.shard_bytes:
            self._finish_shard()

    def _fold(self) -> None:
        assert self._preparation
        samples, names = [sample for sample, _ in self._held], [name for _, name in self._held]
        self._parts.append(receipt_of(samples, names, [], self._preparation))
        self._held = []

    def _finish_shard(self) -> None:
        if self._shard:
            self._fold()
            self._shard.finish(self._parts, "")
            self._open_files.close()
            self._shard, self._parts, self._shards = None, [], self._shards + 1

    def _draft(self) -> Draft:
        if self._preparation is None:
            first = f" The first was skipped: {self._skipped[0].reason}." if self._skipped else ""
            raise SourceError(f"No sample was added, so there is no pack at {self._folder}.{first}")
        preparation, classes, relabel = self._preparation.with_each(self._as_measured), self._classes, None
        if self._has_names and classes.count is None:  # sorted, as folders are
            classes = Classes(tuple(sorted(self._index_of)), len(self._index_of))
            relabel = np.argsort([self._index_of[name] for name in classes.names or ()]).astype(np.int64).take
        return Draft(
            self._folder,
            self._shards,
            preparation.recipe,
            classes,
            self._choices.origin(),
            self._preparation.boxes is not None,
            self._has_lists,
            tuple(self._skipped),
            relabel,
            kinds=self._preparation.kinds,
            roles=preparation.stored_roles,
        )

    def _as_measured(self, role: str, preparation: Preparation) -> Preparation:
        if not preparation.measures:
            return preparation
        found = preparation.statistics_of(self._moments[role])
        return dataclasses.replace(preparation, recipe=with_statistics(preparation.recipe, found))


def _without_pillow(image: bytes | Array | Image.Image) -> bytes | Array:
    """Roles are lined up by their EXIF, so that must stay with the pixels."""
    if not isinstance(image, Image.Image):
        return image
    found: bytes | Array = np.atleast_3d(np.asarray(image)) if image.mode in ("I", "F") else pixels_or_file(image)
    return found


def _prepared(preparation: Preparation, sample: Sample, may_be_no_class_mask: bool) -> tuple[Preparation, Prepared]:
    """A first mask that can't be one of classes, as with another size than its image's, makes an ordinary field."""
    try:
        return preparation, preparation(sample)
    except SampleError:
        if not may_be_no_class_mask or preparation.kinds.get("mask") != MASK_RUNS:
            raise
    kinds = {name: kind for name, kind in preparation.kinds.items() if name != "mask"}
    recipe = dataclasses.replace(preparation.recipe, ignore_index=None)
    plain = dataclasses.replace(preparation, kinds=kinds, recipe=recipe)
    return plain, plain(sample)


def _check_measurable(dtype: str, store: str) -> None:
    if dtype.startswith("float") or not store_named(store).is_plain:
        raise OptionError(
            "A Writer sees each image once, so normalize='measured' needs raw uint8 or 16 bits. Or give mean and std, "
            "or normalize='unit'."
        )


def _drop(target: Target) -> None:
    try:
        target.drop_unused({})
    finally:
        target.__exit__(True)


def _drop_unclosed(target: Target, open_files: contextlib.ExitStack, process: int) -> None:
    if os.getpid() == process:  # a forked child's copy owns nothing
        open_files.close()  # Windows deletes none that is open
        _drop(target)
        warn(
            f"The Writer for {target.out} was never closed, so it made no pack. Use it in a with block, "
            "or call close()."
        )
