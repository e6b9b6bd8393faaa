"""Takes samples through a view's steps where foreign ones are among them, or where there is no Reader.

At each foreign step, the kernel draws what has been planned so far. The step's results take the place of the stored
images, and planning goes on from those.
"""

import copy
import dataclasses
import functools
import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from packtool import kernel
from packtool.arrays import Array, Bytes, Integers, Records
from packtool.augment.foreign.function import Sample
from packtool.augment.foreign.generators import global_states_kept
from packtool.augment.foreign.step import Foreign
from packtool.augment.pipeline import Pipeline
from packtool.augment.plan import Company, Plan, RoleForm, Samples
from packtool.errors import OptionError, PacktoolError, printable
from packtool.kernel import band_formats, program
from packtool.kernel.canvas import DTYPES, OutputFormat, Size, whole
from packtool.kernel.pieces import partners_of
from packtool.kernel.program import Code, Program
from packtool.pack import IMAGE, Recipe, Role
from packtool.pack.columns import Column, ListedColumn
from packtool.pack.field_types import HasColumns
from packtool.pack.moved_batch import stencils_of
from packtool.pack.normalisation import with_statistics
from packtool.pack.samples import cause_of, check_digests, role_bytes, stored_bytes, value_of
from packtool.read.data import Data
from packtool.read.joined_packs import JoinedPacks
from packtool.stores import Store

Image = tuple[Array, Store | None]  # as the kernel takes it
Borrow = Callable[[object, int], Bytes]  # gives so many bytes for some use
Make = Callable[[Borrow], list[Sample]]  # draws some samples into that memory
Call = Callable[[Foreign, Make, list[int], Borrow], list[Sample]]  # runs a step on them, with their seeds
_HANDED_BYTES = 16 << 20  # each way at a time. A round trip costs some milliseconds


def among_themselves(data: Data, indices: Integers) -> Company:
    """For samples that are only tried. Each is a batch."""
    return Company(data, indices, np.arange(len(indices)), lambda draws, _: indices[(draws * len(indices)).astype(int)])


def format_of(recipe: Recipe, dtype: str = "float32", planar: bool = False) -> OutputFormat:
    return OutputFormat(
        recipe.scale_and_bias(),
        source_dtype=recipe.dtype,
        dtype=dtype,
        planar=planar,
        clip=recipe.input_range != "normalized" and not recipe.value_range,
        value_range=recipe.value_range or (0, 255),
        nodata=recipe.nodata,
        is_depth=recipe.depth,
    )


def forms_of(roles: Mapping[str, Role]) -> dict[str, RoleForm]:
    return {name: RoleForm(format_of(role.recipe), role.scale) for name, role in roles.items()}


class Stored(NamedTuple):
    """Some samples of a pack, wherever their bytes lie."""

    data: Data
    indices: Integers
    images: dict[str, list[Image]]  # of each role
    sizes: Integers

    @classmethod
    def of(cls, data: Data, indices: Integers) -> "Stored":
        owners = [data.owner_of(each) if isinstance(data, JoinedPacks) else (data, each) for each in indices.tolist()]
        samples = [(pack, index, stored_bytes(pack, index)) for pack, index in owners]
        images = {
            role: [(role_bytes(pack, index, role, own), pack.decoder_of(role)) for pack, index, own in samples]
            for role in data.manifest.all_roles
        }
        return cls(data, indices, images, data.sizes[indices])

    @classmethod
    def in_buffers(
        cls, data: Data, indices: Integers, buffers: Mapping[str, kernel.Buffers], locations: Integers
    ) -> "Stored":
        if data.verify:
            check_digests(data, indices, buffers[IMAGE], locations)
        images = {}
        for role, own in buffers.items():
            rows = data.locate_role(role, indices, locations).tolist()
            places = ((*own.each[number], start, length) for number, start, length in rows)
            images[role] = [(array[start : start + length], store) for array, store, start, length in places]
        return cls(data, indices, images, data.sizes[indices])


class HeldFields:
    """The fields of some samples, once a foreign step has changed those of any. Their indices count from 0."""

    def __init__(self, stored: Stored, names: Sequence[str]) -> None:
        self.manifest, self.samples, self.sizes = stored.data.manifest, len(stored.indices), stored.sizes
        columns = {name: stored.data.column(name) for name in names}
        self.values = {name: [column[each] for each in stored.indices.tolist()] for name, column in columns.items()}
        self._data = stored.data

    def column(self, name: str) -> Column:
        if name not in self.values:
            raise OptionError(f"A step needs the field {name} as a foreign step has left it, so add it to fields=.")
        return ListedColumn(self.manifest.fields[name], self.values[name])

    def with_partners(self, planned: Program) -> tuple["HeldFields", Program]:
        """With the fields of the program's partners after its own, and the program that finds them there."""
        if not planned.has_partners:
            return self, planned
        indices, more, ops = partners_of(planned).tolist(), copy.copy(self), planned.ops.copy()
        more.values = {
            name: own + list(map(self._data.column(name).__getitem__, indices)) for name, own in self.values.items()
        }
        ops["values"][planned.places_of(Code.PARTNER)[1], program.PARTNER_INDEX] = self.samples + np.arange(
            len(indices)
        )
        return more, planned._replace(ops=ops)


class Drawing(NamedTuple):
    """What is left to do for some samples' images, once their foreign steps have run."""

    data: Data
    indices: Integers
    images: list[Image]
    program: Program
    are_planes: bool  # the images are C x H x W floats

    @classmethod
    def joined(cls, parts: Sequence["Drawing"]) -> "Drawing":
        return parts[0]._replace(
            indices=np.concatenate([each.indices for each in parts]),
            images=[image for each in parts for image in each.images],
            program=program.joined([each.program for each in parts], [len(each.indices) for each in parts]),
        )

    def render(
        self, outputs: Sequence[Array], size: Size, format: OutputFormat, rows: Integers | None = None,
        mixes: Records | None = None,
    ) -> None:  # fmt: skip
        rows = np.arange(len(self.images)) if rows is None else rows
        images, planned = [self.images[row] for row in rows.tolist()], self.program.of_rows(rows)
        if self.are_planes and format.planar and mixes is None and (np.diff(planned.ranges) == 1).all():
            heights, widths = (planned.sizes * (format.channels, 1)).T  # one tall plane needs no rearranging
            planned, size = program.placing(whole(heights, widths).table(), heights, widths), (0, 0)
            format = dataclasses.replace(format, scale_and_bias=band_formats.identity(1))
        elif self.are_planes:
            images = [(np.ascontiguousarray(planes.transpose(1, 2, 0)), None) for planes, _ in images]
        data, others = self.data, partners_of(planned) if planned.has_partners else rows[:0]
        images += Stored.of(data, others).images[IMAGE] if len(others) else []
        locations = np.array([(at, 0, array.nbytes) for at, (array, _) in enumerate(images)], np.int64)
        partners = kernel.Partners(locations[len(rows) :], stencils_of(data, planned)) if len(others) else None
        view = kernel.View(planned, size, tuple(outputs), mixes, partners)
        try:
            kernel.render(kernel.Buffers(images), locations[: len(rows)], [view], format)
        except PacktoolError as error:
            raise cause_of(error, data, np.append(self.indices[rows], others)) from error.__cause__

    def arrays(self, format: OutputFormat, borrow: Borrow, rows: Integers | None = None) -> list[Array]:
        """Each image at its own size."""
        planned = self.program.for_each(len(self.images))
        shapes = [format.shape(*size) for size in planned.sizes[slice(None) if rows is None else rows].tolist()]
        counts, dtype = list(map(math.prod, shapes)), np.dtype(DTYPES[format.dtype])
        values = borrow("drawn", sum(counts) * dtype.itemsize).view(dtype)
        self.render([values], (0, 0), format, rows)
        return [
            part.reshape(shape)
            for part, shape in zip(np.split(values, np.cumsum(counts[:-1], dtype=int)), shapes, strict=True)
        ]


class Staged(NamedTuple):
    drawings: dict[str, Drawing]  # for each role
    fields: HasColumns  # from which the targets go on, with their indices in it and the program that is left for them
    indices: Integers
    program: Program


class _Stages:
    def __init__(self, view: Pipeline, stored: Stored, call: Call, borrow: Borrow) -> None:
        self._view, self._call, self._borrow, self._stored = view, call, borrow, stored
        self._images = {role: list(stored.images[role]) for role in (IMAGE, *view.fields.roles)}
        self._are_planes = False
        self._held: HeldFields | None = None

    def so_far(self, plan: Plan) -> Staged:
        (data, indices, *_), programs = self._stored, {role: plan.program(role) for role in self._images}
        drawings = {
            role: Drawing(data, indices, images, programs[role].after_foreign(), self._are_planes and role == IMAGE)
            for role, images in self._images.items()
        }
        of_targets = programs[IMAGE].after_foreign(program.WITH_TARGETS)
        if not self._held:
            return Staged(drawings, data, indices, of_targets)
        fields, of_targets = self._held.with_partners(of_targets)
        return Staged(drawings, fields, np.arange(len(indices)), of_targets)

    def run(self, step: Foreign, samples: Samples) -> None:
        """A step that gets one image at a time runs for each of the samples' roles, with the same seeds."""
        if step.kinds and not self._held:
            self._held = HeldFields(self._stored, list(step.kinds))
        before, seeds = self.so_far(samples.plan), samples.seeds().tolist()
        roles = [IMAGE] if step.roles else [role for role in self._images if role in samples.roles]
        sizes, fields = np.transpose(samples.size), self._view.fields
        leaves_some_behind = (fields.following and not step.kinds) or (fields.roles and not step.roles)
        for role in roles:
            if role != IMAGE:
                _check_can_take(step, role, fields.roles[role])
            given = before.drawings[role].program.for_each(len(before.indices)).sizes[samples.rows]
            found = self._run_on(role, step, before, samples.rows, seeds, int(given.prod(axis=1).max()))
            if leaves_some_behind and not step._hides_targets and not np.array_equal(found, given):
                raise OptionError(
                    f"{step} has changed an image's size, and gets only the image, so its targets can't follow."
                )
            sizes = found if role == IMAGE else sizes
        if IMAGE in roles:
            self._are_planes, samples.plan.format = step.gives_planes, format_of(step.after)
        samples.roles = *roles, *step.roles
        samples.restart(sizes, with_targets=bool(step.kinds))

    def _run_on(
        self, role: str, step: Foreign, before: Staged, rows: Integers, seeds: list[int], pixels: int
    ) -> Integers:
        """Gives the sizes of its results. `pixels` are those of the largest image that it gets."""
        given_bytes = pixels * step.recipe.channels * (4 if step.statistics else 1)
        count, sizes = max(_HANDED_BYTES // max(given_bytes, step.findings.result_bytes), 1), []
        for first in range(0, len(rows), count):
            own = rows[first : first + count]
            make = functools.partial(self._given, role, step, before, own)
            results = self._call(step, make, seeds[first : first + count], self._borrow)
            for row, result in zip(own.tolist(), results, strict=True):
                image = result["image"][step.picture]
                self._images[role][row] = image, None
                sizes.append(step.size_of(image))
                for name in step.roles:
                    self._images[name][row] = result[name], None
                for name, kind in step.kinds.items():
                    assert self._held
                    self._held.values[name][row] = kind.stored_again(result[name], self._held.values[name][row])
        return np.array(sizes, np.int64)

    def _given(self, role: str, step: Foreign, before: Staged, rows: Integers, borrow: Borrow) -> list[Sample]:
        images = _images_for(step, before.drawings[role], rows, borrow)
        samples: list[Sample] = [{"image": image} for image in images]
        for name, (own, _) in step.roles.items():
            images = _stored_values(own.recipe, False, before.drawings[name], rows, borrow)
            for sample, image in zip(samples, images, strict=True):
                sample[name] = image
        if step.kinds:
            batch = self._view.moved(before.fields, rows, before.program.of_rows(rows), borrow, sanitizes=False)
            for name in step.kinds:
                for sample, value in zip(samples, batch.kinds[name].batch(name, batch, False), strict=True):
                    sample[name] = value
        data, names = self._stored.data, self._view.fields.names if step.takes_every_field else ()
        for name in (each for each in names if each not in step.kinds and each in ("index", *data.manifest.fields)):
            for sample, index in zip(samples, self._stored.indices[rows].tolist(), strict=True):
                sample[name] = index if name == "index" else value_of(data, name, index)
        return samples


def _check_can_take(step: Foreign, name: str, role: Role) -> None:
    """A foreign step was tried on the image, so it can have only a role of the same kind."""
    own, tried = ((each.channels, each.dtype, each.depth) for each in (role.recipe, step.recipe))
    if own != tried or step.after != step.recipe or step.kinds:
        raise OptionError(
            f"{step} runs as itself, so On can give it {printable(name)} only if that has the channels and the bits of "
            "the image. For any other, use Python(function, targets=True), which gets all the roles."
        )


def _images_for(step: Foreign, drawing: Drawing, rows: Integers, borrow: Borrow) -> list[Array]:
    """As the step's place in its recipe has them."""
    recipe, planar = step.recipe, step.takes_planes
    if step.statistics:
        return drawing.arrays(format_of(with_statistics(recipe, step.statistics), planar=planar), borrow, rows)
    return _stored_values(recipe, planar, drawing, rows, borrow)


def _stored_values(recipe: Recipe, planar: bool, drawing: Drawing, rows: Integers, borrow: Borrow) -> list[Array]:
    if recipe.dtype == "uint8":
        levels = band_formats.identity(recipe.channels)
        return drawing.arrays(
            dataclasses.replace(format_of(recipe, "uint8", planar), scale_and_bias=levels), borrow, rows
        )
    floats = drawing.arrays(format_of(recipe, planar=planar), borrow, rows)
    if recipe.normalized:
        return [each.astype(recipe.dtype) for each in floats]
    scale, bias = recipe.scale_and_bias()[:, :, None, None] if planar else recipe.scale_and_bias()
    limits = np.iinfo(recipe.dtype)
    return [np.rint((each - bias) / scale).clip(limits.min, limits.max).astype(recipe.dtype) for each in floats]


class _StagedPlan(Plan):
    def __init__(self, stages: _Stages, view: Pipeline, stored: Stored, company: Company) -> None:
        heights, widths = stored.sizes.T.astype(np.int64, order="C")
        format, roles = format_of(stored.data.recipe), forms_of(view.fields.roles)
        super().__init__(len(heights), (heights, widths), format, company, stages.run, roles)
        self._stages = stages

    def fields_so_far(self) -> tuple[HasColumns, Integers, Program]:
        return self._stages.so_far(self)[1:]


def staged(
    view: Pipeline, stored: Stored, key: int, positions: Integers, call: Call, borrow: Borrow,
    company: Company | None = None,
) -> Staged:  # fmt: skip
    stages = _Stages(view, stored, call, borrow)
    plan = _StagedPlan(stages, view, stored, company or among_themselves(stored.data, stored.indices))
    view.plan(plan, key, positions)
    return stages.so_far(plan)


def staged_views(
    views: Sequence[Pipeline], keys: Sequence[int], stored: Stored, positions: Integers, call: Call, borrow: Borrow,
    company: Company | None = None,
) -> Iterator[Staged]:  # fmt: skip
    """Siblings have the same foreign steps and draws, so those run for the first, and the others take its results."""
    results: list[list[Sample]] = []

    def recorded(*arguments: Any) -> list[Sample]:
        results.append(call(*arguments))
        return results[-1]

    for view, key in zip(views, keys, strict=True):
        if not view.sibling:
            results.clear()
        own = _replaying(iter(results)) if view.sibling else recorded
        yield staged(view, stored, key, positions, own, borrow, company)


def _replaying(results: Iterator[list[Sample]]) -> Call:
    return lambda *arguments: next(results)


class InThisProcess:
    """A Call with no workers, for a process that is one already."""

    def __init__(self) -> None:
        self._runners: dict[int, tuple[Foreign, Any]] = {}

    def __reduce__(self) -> tuple[object, ...]:
        return InThisProcess, ()

    def __call__(self, step: Foreign, make: Make, seeds: list[int], borrow: Borrow) -> list[Sample]:
        if id(step) not in self._runners:
            self._runners[id(step)] = step, step.runner()
        with global_states_kept():
            return [step.checked(each) for each in map(self._runners[id(step)][1], make(borrow), seeds)]
