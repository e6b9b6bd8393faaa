"""The one normalisation that a Reader does: the pack's, or the one that `normalize=` or the steps choose."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from packtool.augment.pipeline import Pipeline
from packtool.errors import OptionError, printable, some
from packtool.images.statistics import Statistics
from packtool.pack import IMAGE, Recipe
from packtool.pack.normalisation import statistics_of, with_other_statistics, with_statistics
from packtool.read.data import Data


class Normalisation(NamedTuple):
    recipe: Recipe  # the pack's, with the statistics that were chosen
    of_steps: Statistics | None  # if steps have chosen them
    doubt: str = ""  # why the pack's own are no answer, where nothing has chosen others
    is_foreign: bool = False
    set_aside: Statistics | None = None  # those of earlier steps, while a foreign step's floats need none

    def __str__(self) -> str:
        if self.is_foreign:
            return "with the values that the last foreign step gives"
        if self.recipe.depth:
            return "in its own units"
        if self.recipe.normalized:
            return "as the pack was normalised"
        return f"normalised once, to {_described(statistics_of(self.recipe))}"


def chosen_normalisation(
    data: Data, normalize: object, views: Sequence[Pipeline], earlier: Statistics | None
) -> Normalisation:
    """`earlier` is what the steps before these chose. It stays, unless these have a Normalize."""
    normalize = _asked_for(IMAGE, data, normalize)
    if data.recipe.depth and not views[0].foreign:
        if not leaves_it_to_the_pack(normalize) or any(
            view.statistics and not view.statistics.is_unit for view in views
        ):
            raise _of_depth(IMAGE)
        return Normalisation(data.recipe, None)
    if views[0].recipe.normalized and not data.recipe.normalized:
        if not leaves_it_to_the_pack(normalize) and not (normalize == "unit" and views[0].recipe.mean is None):
            raise OptionError(
                f"{views[0].foreign[-1]} gives floats, which the Reader takes as they are, so normalize= would not "
                "apply. Leave it out, or have that step give uint8."
            )
        return Normalisation(views[0].recipe, None, is_foreign=True, set_aside=earlier)
    found = [view.statistics for view in views if view.statistics]
    if differing := [each for each in found if not _agree(each, found[0])]:
        raise OptionError(
            f"The views must share one normalisation, and have {_described(found[0])}, and {_described(differing[0])}."
        )
    chosen = found[0] if found and not (earlier and found[0].is_unit) else earlier
    recipe = views[0].recipe
    if not leaves_it_to_the_pack(normalize):
        recipe = with_other_statistics(recipe, normalize, str(data))
        if chosen and not chosen.is_unit and not _agree(chosen, statistics_of(recipe)):
            raise OptionError(
                "normalize= and the Normalize among the steps differ, and only one can happen. Leave one out."
            )
        return Normalisation(recipe, None)
    if not chosen:
        has_other_channels = recipe.channels != data.recipe.channels
        doubt = (
            "The steps change the channels, so the pack's statistics don't fit."
            if has_other_channels
            else data.doubts.statistics
        )
        return Normalisation(
            recipe, None, doubt and f"{doubt} Choose with normalize=, alike for each of a model's Readers."
        )
    if not recipe.normalized:
        return Normalisation(with_statistics(recipe, chosen), chosen)
    if recipe.mean is None or not _agree(chosen, statistics_of(recipe)):
        own = "statistics that it does not record" if recipe.mean is None else _described(statistics_of(recipe))
        raise OptionError(
            f"The steps normalise to {_described(chosen)}, and {data} was normalised when it was converted, to "
            f"{own}. Take ToTensor and Normalize out of the steps, or convert the source with --dtype uint8."
        )
    return Normalisation(recipe, chosen)


def _asked_for(role: str, data: Data, normalize: object) -> object:
    if not isinstance(normalize, Mapping):
        return normalize
    if unknown := [name for name in normalize if name not in data.manifest.all_roles]:
        raise OptionError(
            f"normalize= has the key {printable(unknown[0])}, and the roles of {data} are "
            f"{some(list(data.manifest.all_roles), 20)}. For one mean and std, pass (mean, std)."
        )
    return normalize.get(role, "pack")


def _of_depth(role: str) -> OptionError:
    return OptionError(f"The role {printable(role)} is depth, which keeps its own units. Scale it in a transform=.")


def normalisation_of_role(role: str, data: Data, normalize: object, of_image: Normalisation) -> Normalisation:
    """A picture takes the statistics that were chosen for `image`, if they fit its channels. Or it keeps its own."""
    recipe, where = data.manifest.roles[role].recipe, f"The role {printable(role)} of {data}"
    if isinstance(normalize, Mapping) and not leaves_it_to_the_pack(own := _asked_for(role, data, normalize)):
        if recipe.depth:
            raise _of_depth(role)
        return Normalisation(with_other_statistics(recipe, own, where), None)
    is_chosen = of_image.of_steps or not (isinstance(normalize, Mapping) or leaves_it_to_the_pack(normalize))
    chosen = statistics_of(of_image.recipe)
    if len({*chosen.mean}) == len({*chosen.std}) == 1:
        chosen = Statistics(chosen.mean[:1] * recipe.channels, chosen.std[:1] * recipe.channels)
    if recipe.depth or not is_chosen or len(chosen.mean) != recipe.channels:
        return Normalisation(recipe, None)
    if recipe.normalized and not _agree(chosen, statistics_of(recipe)):
        raise OptionError(
            f"{where} was normalised when it was converted, to {_described(statistics_of(recipe))}, and the image "
            f'is to have {_described(chosen)}. For the image alone, pass normalize={{"image": ...}} and no Normalize.'
        )
    return Normalisation(recipe if recipe.normalized else with_statistics(recipe, chosen), None)


def leaves_it_to_the_pack(argument: object) -> bool:
    return isinstance(argument, str) and argument == "pack"


def _agree(one: Statistics, other: Statistics) -> bool:
    return one == other or np.allclose([one.mean, one.std], [other.mean, other.std], rtol=0, atol=1e-5)


def _described(statistics: Statistics) -> str:
    return "0..1" if statistics.is_unit else f"mean {statistics.mean} and std {statistics.std}"
