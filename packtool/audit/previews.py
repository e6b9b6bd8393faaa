"""`packtool inspect --preview`: a pack's samples as they are stored, or as a Reader with some steps gives them."""

from packtool.audit.recipes import options_from
from packtool.pack.pack import Pack
from packtool.preview.samples import shown_fields
from packtool.preview.sheet import write_stored
from packtool.read import preview
from packtool.read.reader import Reader
from packtool.storage.place import Place


def write(pack: Pack, file: Place, recipe: str | None, augment: str | None) -> list[str]:
    """Gives the sheet's notes."""
    if recipe is None and augment is None:
        return write_stored(pack, file)
    options = {"crop": "pack" if pack.recipe.default_crop else None, **options_from(recipe, augment, pack)}
    fields = [*pack.manifest.all_roles, *shown_fields(pack.manifest).values()]
    with Reader(pack.folder.path, 2, rank=0, world_size=1, dtype="float32", fields=fields, **options) as reader:
        return preview.write(reader._settings, 0, file)
