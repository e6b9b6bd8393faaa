"""Where the masks could be read in another way than the one that was chosen for them."""

import itertools

from packtool.errors import SourceError, printable, some
from packtool.sources.formats.segmentation.mask_files import WHITE, gray_color
from packtool.sources.formats.segmentation.survey import Survey
from packtool.sources.formats.segmentation.values import MaskValues, listed, spelled
from packtool.sources.report import Report

_LEAST_GAP = 20  # between gray levels that were chosen to be seen, or between the last class and void
_IDS = ["--mask-values", "ids"]
_USUAL_VOIDS = (255, 65535)


def check_void(survey: Survey, ignore_index: int, named_ids: list[int], where: object) -> None:
    """For masks of ids. The usual value of unlabelled pixels must not become the last of hundreds of classes."""
    *others, void = sorted(survey.values) or [0]
    top_id = max([0, *others, *named_ids])
    if void not in _USUAL_VOIDS or void == ignore_index or void - top_id < _LEAST_GAP or _are_gray_levels(survey):
        return
    rule = ",".join([*map(str, range(top_id + 1)), f"{void}={ignore_index}"])
    storing = f" To store it as {ignore_index}, pass --mask-values {rule}." if top_id < 255 else ""
    raise SourceError(
        f"{where}: the masks have the value {void}, which usually means unlabelled, and the ignore index is "
        f"{ignore_index}. To keep it as unlabelled, pass --ignore-index {void}, and give your loss the same.{storing} "
        "If it is a class, pass --mask-values ids."
    )


def check_other_readings(survey: Survey, chosen: MaskValues, names: tuple[str, ...] | None, report: Report) -> None:
    if chosen.rule == "ids":
        _check_gray_levels(survey, chosen.ignore_index, names, report)
        levels = survey.palette_grays  # those that are far apart were chosen to be looked at
        if any(high - low < _LEAST_GAP for low, high in itertools.pairwise(levels)):
            report.doubt(
                "The masks have palettes of grays, and their indices are not their levels.",
                {
                    "If the indices are the class ids": _IDS,
                    "If the levels are": [
                        "--mask-values",
                        listed({gray_color(level): level for level in levels}, True),
                    ],
                },
            )
    if chosen.rule != "binary":
        return
    if any(each.is_shown_inverted for each in survey.contents):
        report.note(
            "Some masks are TIFFs whose 0 a viewer shows as white. The stored values are taken, as tifffile "
            "gives them, so 0 is the background. If the object is what shows as white, pass --mask-values 255,0."
        )
    if not survey.needs_colors and any(each.palette.get(0) == WHITE for each in survey.contents):
        report.doubt(
            "The masks' palettes have white at the index 0.",
            {"If white is the object": ["--mask-values", "binary"], "If the indices are the class ids": _IDS},
        )


def check_names_of_colors(file_name: str, names: tuple[str, ...], chosen: MaskValues, report: Report) -> None:
    """For colours that packtool has numbered, and a table without any. Grays have an order, and so has one on black."""
    if len({*chosen.ids} - {0}) > 1 and any(color != gray_color(color & 255) for color in chosen.ids):
        pairs = [f"{spelled(color, True)} is {name}" for color, name in zip(chosen.ids, names, strict=False)]
        report.doubt(
            f"The masks have colours, and {printable(file_name)} does not say which class has which. In rising order, "
            f"{some(pairs, 8)}. If that is wrong, write each class's colour after its name, as in: road #804080",
            {"If it is right": ["--mask-values", chosen.rule]},
        )


def _are_gray_levels(survey: Survey) -> bool:
    are_far_apart = all(high - low >= _LEAST_GAP for low, high in itertools.pairwise(sorted(survey.values)))
    return are_far_apart and len(survey.values) > 1 and not any(each.palette for each in survey.contents)


def _check_gray_levels(survey: Survey, ignore_index: int, names: tuple[str, ...] | None, report: Report) -> None:
    levels = sorted(survey.values)
    if levels == [0, 1, 255] and not any({1, 255} <= each.values for each in survey.contents):
        report.doubt(
            "Some masks have 0 and 1, and others 0 and 255.",
            {"If both mark the object": ["--mask-values", "binary"], "If 255 means unlabelled": _IDS},
        )
    is_named = names is not None and all(names[id] != str(id) for id in range(1, len(names)))
    if _are_gray_levels(survey) and {*levels} - {0, 1, ignore_index} and not is_named:
        numbered = ["--mask-values", ",".join(map(str, levels))]
        if any(each.is_blurred for each in survey.contents):
            cause = f"The masks have the gray levels {some(levels, 13)}, with blurred edges."
            report.stop(cause, {"To number them, and give each pixel the nearest": [*numbered, "--snap-masks"]})
        report.doubt(
            f"The masks have the values {some(levels, 13)}, and a loss expects ids that count from 0.",
            {
                "If they are gray levels, to number them": numbered,
                "If they are ids": _IDS,
            },
        )
