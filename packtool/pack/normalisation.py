"""A recipe's mean and std, and others in their place."""

import dataclasses
from typing import Any

from packtool.errors import OptionError
from packtool.images import statistics
from packtool.images.statistics import Statistics
from packtool.pack import Recipe


def statistics_of(recipe: Recipe) -> Statistics:
    if recipe.mean is None or recipe.std is None:
        return statistics.unit(recipe.channels)
    return Statistics(recipe.mean, recipe.std)


def with_statistics(recipe: Recipe, chosen: Statistics) -> Recipe:
    return dataclasses.replace(recipe, mean=chosen.mean, std=chosen.std)


def with_other_statistics(recipe: Recipe, normalize: Any, where: str) -> Recipe:
    """Check a Reader's `normalize`."""
    if recipe.normalized:
        raise OptionError(
            f"{where} was normalised when it was converted, and normalize= would do it a second time. "
            "Leave normalize= out, or convert the source with --dtype uint8."
        )
    if isinstance(normalize, str):
        return with_statistics(recipe, statistics.named(normalize, recipe.channels))
    if not isinstance(normalize, list | tuple) or len(normalize) != 2:
        raise OptionError(
            f"normalize must be 'pack', 'imagenet', 'unit' or (mean, std), not {normalize!r}. "
            "For the plain pixels, pass dtype='uint8'."
        )
    return with_statistics(recipe, statistics.given(normalize[0], normalize[1], recipe.channels, recipe.value_range))
