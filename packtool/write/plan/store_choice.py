"""For --dry-run: the same samples in every store, side by side."""

import dataclasses
from typing import NamedTuple

import numpy as np

from packtool.amounts import format_bytes
from packtool.arrays import Array
from packtool.errors import BadImage
from packtool.images.psnr import psnr_of, squared_error
from packtool.pack import Recipe
from packtool.pack.roles import padded
from packtool.stores import STORES, store_named
from packtool.write.convert.prepare import Preparation, Prepared
from packtool.write.convert.shards import Job
from packtool.write.plan import probe
from packtool.write.plan.recipes import in_store

_SAMPLES = 128
MEMORY_SHARE = 0.9  # of the machine's, that a pack can count on


class Trial(NamedTuple):
    """Means over some samples."""

    image_bytes: float
    psnr: float


def _trial(image: Array, recipe: Recipe) -> Trial:
    store = store_named(recipe.store)
    try:
        data, error = store.encode(image, recipe)
    except BadImage:
        return Trial(np.nan, np.nan)
    if error is None:
        error = squared_error(store.decode(data, (image.shape[0], image.shape[1], recipe.channels), "uint8"), image)
    return Trial(data.nbytes, psnr_of(error, image.size))


def _trials(sample: Prepared, preparation: Preparation) -> list[Trial]:
    """In each store, for a sample whose images are raw. Roles that must stay so count only by their bytes."""
    start, other_bytes, trials = 0, sample.values.nbytes, []
    for name, encoded in sample.images.items():
        if (own := preparation.all_roles[name].recipe).is_8_bit_gray_or_rgb:
            height, width = (side // preparation.recipe.grid * own.grid for side in sample.size)
            image = sample.values.reshape(-1)[start : start + encoded.length].reshape(height, width, own.channels)
            trials.append([_trial(image, own if store == own.store else in_store(own, store)) for store in STORES])
            other_bytes -= encoded.length
        start += padded(encoded.length)
    return [
        Trial(other_bytes + sum(lengths), float(np.mean(psnrs))) for lengths, psnrs in np.transpose(trials, (1, 2, 0))
    ]


def store_of(job: Job) -> str:
    return next((each.recipe.store for each in job.preparation.all_roles.values() if each.recipe.store != "raw"), "raw")


def try_stores(job: Job, threads: int) -> dict[str, Trial]:
    """Empty if no sample can be read, or only the raw store can hold them."""
    if not any(each.recipe.is_8_bit_gray_or_rgb for each in job.preparation.all_roles.values()):
        return {}
    source = job.source.sampled(_SAMPLES)
    runs = probe.try_samples(
        source,
        job.preparation.with_each(lambda _, own: dataclasses.replace(own, recipe=in_store(own.recipe, "raw"))),
        probe.spread(source, _SAMPLES),
        threads,
        lambda sample: _trials(sample, job.preparation),
    )
    rows = [row for run in runs for row in run]
    return dict(zip(STORES, map(Trial._make, np.mean(rows, axis=0).tolist()), strict=True)) if rows else {}


def table(
    trials: dict[str, Trial], chosen: str, image_bytes: float, other_bytes: float, memory: int | None
) -> list[str]:
    """`image_bytes` is the whole pack's, in the chosen store."""
    rows = [("--store", "size", "pixels", f"in {format_bytes(memory)} of memory" if memory else "", "")]
    for name, trial in trials.items():
        size = other_bytes + image_bytes * trial.image_bytes / trials[chosen].image_bytes
        if np.isnan(size):
            rows.append((name, "", "can't hold them", "", ""))
            continue
        pixels = "exact" if store_named(name).is_plain else f"PSNR {trial.psnr:.1f} dB"
        fit = "" if not memory else "fits" if size <= MEMORY_SHARE * memory else "does not fit"
        rows.append((name, format_bytes(size), pixels, fit, "(chosen)" if name == chosen else ""))
    return ["  {:<11}{:<11}{:<17}{:<14}{}".format(*row).rstrip() for row in rows]
