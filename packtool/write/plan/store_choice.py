"""For --dry-run: the same samples in every store, side by side."""

import dataclasses
from typing import NamedTuple

import numpy as np

from packtool.amounts import format_bytes
from packtool.errors import BadImage
from packtool.images.psnr import psnr_of, squared_error
from packtool.pack import Recipe
from packtool.stores import STORES, store_named
from packtool.write.convert.prepare import Prepared
from packtool.write.convert.shards import Job
from packtool.write.plan import probe
from packtool.write.plan.recipes import in_store

_SAMPLES = 128
MEMORY_SHARE = 0.9  # of the machine's, that a pack can count on


class Trial(NamedTuple):
    """Means over some samples."""

    image_bytes: float
    psnr: float


def _trial(sample: Prepared, recipe: Recipe) -> Trial:
    store, image = store_named(recipe.store), sample.values
    try:
        data, error = store.encode(image, recipe)
    except BadImage:
        return Trial(np.nan, np.nan)
    if error is None:
        error = squared_error(store.decode(data, (*sample.size, recipe.channels), "uint8"), image)
    return Trial(data.nbytes, psnr_of(error, image.size))


def try_stores(job: Job, threads: int) -> dict[str, Trial]:
    """Empty if no sample can be read. The job's recipe must be of uint8."""
    own = job.preparation.recipe
    recipes = {name: own if name == own.store else in_store(own, name) for name in STORES}
    source = job.source.sampled(_SAMPLES)
    runs = probe.try_samples(
        source,
        dataclasses.replace(job.preparation, recipe=recipes["raw"]),
        probe.spread(source, _SAMPLES),
        threads,
        lambda sample: [_trial(sample, recipe) for recipe in recipes.values()],
    )
    rows = [row for run in runs for row in run]
    return dict(zip(recipes, map(Trial._make, np.mean(rows, axis=0).tolist()), strict=True)) if rows else {}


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
