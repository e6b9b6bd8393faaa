"""Lays a preview's tiles out in rows, and writes the file."""

import dataclasses
import functools
import io
import math
from collections.abc import Callable, Iterable, Mapping

from PIL import ExifTags, Image, ImageDraw

from packtool.errors import OptionError, PacktoolError, printable
from packtool.pack import IMAGE, Recipe
from packtool.pack.field_types import HasColumns
from packtool.pack.pack import Pack
from packtool.pack.roles import as_role
from packtool.pack.usual_fields import is_segmentation
from packtool.preview import contrast, legend, overlays, samples, tiles
from packtool.preview.lettering import LINE, font, legible
from packtool.storage.paths import place_of
from packtool.storage.place import Place

_GAP, _GROUND = 6, (235, 235, 235)
_MARK = "packtool inspect --preview"
Choose = Callable[[int], Iterable[samples.Sample]]  # gives at most so many


def write_stored(pack: Pack, file: Place) -> list[str]:
    """Of samples spread evenly over the pack."""
    shown = samples.shown_fields(pack.manifest)
    return write_preview(
        pack, [pack.folder.path], file, shown, functools.partial(samples.stored, pack, shown), pack.recipe
    )


def write_preview(
    pack: HasColumns, folders: list[str], file: Place, shown: dict[str, str], choose: Choose, recipe: Recipe,
    role_recipes: Mapping[str, Recipe] | None = None,
) -> list[str]:  # fmt: skip
    """Gives the notes that the sheet has on its bands.

    `recipe` says how floats were normalised, and so does `role_recipes` for each role that the samples bring. By
    default those are all the pack's, with their own recipes.
    """
    kind = {"png": "PNG", "jpg": "JPEG", "jpeg": "JPEG", "webp": "WEBP"}.get(file.name.lower().rpartition(".")[2])
    if kind is None:
        raise OptionError(f"A preview must be a .png, .jpg or .webp file, not {file}.")
    if any(place_of(folder).contains(file) for folder in folders):
        raise PacktoolError(
            f"{file} is inside the pack, which holds nothing but its own files. Name a file outside it."
        )
    if file.is_file() and not _is_a_sheet(file):
        raise PacktoolError(f"{file} exists, and is no sheet that packtool wrote. Name another file, or delete it.")
    if role_recipes is None:
        role_recipes = {name: role.recipe for name, role in pack.manifest.roles.items()}
    recipes = {IMAGE: recipe, **role_recipes}
    notes = [
        f"{printable(name)}: {contrast.note(each)}" if role_recipes else contrast.note(each)
        for name, each in recipes.items()
        if contrast.is_stretched(each)
    ]
    exif = Image.Exif()
    exif[ExifTags.Base.Software] = _MARK
    _sheet(pack, shown, choose, recipes, notes).save(buffer := io.BytesIO(), kind, exif=exif)
    file.write(buffer.getvalue())
    return notes


def _is_a_sheet(file: Place) -> bool:
    try:
        with file.open() as stream, Image.open(stream) as picture:
            return picture.getexif().get(ExifTags.Base.Software) == _MARK
    except Exception:  # Pillow's parsers raise a dozen kinds on other files
        return False


def _sheet(
    pack: HasColumns, shown: dict[str, str], choose: Choose, recipes: dict[str, Recipe], notes: list[str]
) -> Image.Image:
    side, columns, most = (380, 4, 12) if shown.keys() - {"label"} else (252, 6, 24) if notes else (160, 8, 40)
    if len(recipes) > 1:
        side, columns = 252, max(6 // len(recipes), 1)
        most = 6 * columns
    manifests = {name: dataclasses.replace(as_role(pack.manifest, name), recipe=each) for name, each in recipes.items()}
    drawn = [tiles.tile_of(manifests, each, side) for each in choose(most)]
    classes = pack.manifest.classes if is_segmentation(pack.manifest) else None
    masks = [tile.fields["mask"] for tile in drawn if "mask" in shown]
    key = legend.legend_of(masks, classes or (), pack.manifest.ignore_index)

    columns = max(columns, len(drawn) // len({tile.number for tile in drawn}))  # all of a sample's views in one row
    columns, tallest = min(columns, len(drawn)), max(tile.picture.height for tile in drawn)
    across, down = (side + _GAP) * (1 + len(drawn[0].roles)), tallest + 2 * LINE + _GAP + 2
    notes = [*notes, overlays.KEYPOINTS_NOTE] if "keypoints" in shown else notes
    foot, foot_top = legend.foot(key, notes, columns * across - _GAP, _GROUND), math.ceil(len(drawn) / columns) * down
    sheet = Image.new("RGB", (columns * across + _GAP, foot_top + foot.height + _GAP), _GROUND)
    sheet.paste(foot, (_GAP, foot_top + _GAP // 2))
    pen = ImageDraw.Draw(sheet)
    for at, tile in enumerate(drawn):
        tiles.draw(pack, tile, key, shown)
        left, bottom = _GAP + at % columns * across, _GAP + at // columns * down + tallest
        sheet.paste(tile.picture, (left + (side - tile.picture.width) // 2, bottom - tile.picture.height))
        name = pack.column("name")[tile.number].rpartition("/")[2]
        title = f"#{tile.number} {name if name != str(tile.number) else ''}"
        pen.text((left, bottom + 1), legible(tiles.caption(pack, tile, key), side), fill="black", font=font())
        pen.text((left, bottom + 1 + LINE), legible(title, side), fill=(90, 90, 90), font=font())
        for role, picture in tile.roles.items():
            left += side + _GAP
            sheet.paste(picture, (left + (side - picture.width) // 2, bottom - picture.height))
            pen.text((left, bottom + 1), legible(role, side), fill="black", font=font())
    return sheet
