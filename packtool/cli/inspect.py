"""packtool inspect"""

import sys
from typing import Annotated

import typer

from packtool.errors import OptionError


def command(
    pack: Annotated[str, typer.Argument(metavar="PACK", help="A pack, or a folder with one for each split.")],
    as_json: Annotated[bool, typer.Option("--json", help="Print everything as JSON.")] = False,
    preview: Annotated[
        str | None,
        typer.Option(
            metavar="SHEET.png", help="Write a sheet of samples with their labels, boxes, masks and keypoints."
        ),
    ] = None,
    recipe: Annotated[
        str | None,
        typer.Option(
            metavar="NAME",
            help="Show the samples as a recipe augments them: deit, trivial, simclr, dino, deeplab or lsj.",
        ),
    ] = None,
    augment: Annotated[
        str | None, typer.Option(metavar="FILE.py:NAME", help="Show them as your own steps augment them.")
    ] = None,
    against: Annotated[
        str | None, typer.Option(metavar="OTHER", help="List the samples that this other pack has too.")
    ] = None,
    buckets: Annotated[
        str | None,
        typer.Option(metavar="AREA", help="List the shapes of a Reader's buckets of this area, such as 1024x1024."),
    ] = None,
    bucket_step: Annotated[
        int | None, typer.Option(metavar="N", min=1, help="The buckets' sides are multiples of N. Default: 64.")
    ] = None,
) -> None:
    """Say what a pack holds, and what was done to its pixels.

    That is its classes and their balance, its fields and sizes, what its source had that it lacks, a compact pack's
    PSNR, and its duplicates. Those, and --against, go by equal stored bytes, so a copy that was compressed again or is
    in another store is not found.

    --preview shows the first split, with roles side by side, depth in gray with magenta holes, and bands stretched in
    contrast. It replaces no file but a sheet that it wrote. With --json, "roles" has each role's "scale" and "recipe",
    and "buckets" has each shape's "height", "width", "samples" and the mean share that is "cropped".
    """
    from packtool.audit import bucket_shares, summary
    from packtool.cli.json_output import print_json
    from packtool.pack.folders import packs_at
    from packtool.pack.pack import Pack
    from packtool.storage.paths import place_of

    if (recipe, augment) != (None, None) and not preview:
        flag = "--augment" if recipe is None else "--recipe"
        raise OptionError(f"{flag} says what --preview shows, so it needs --preview SHEET.png.")
    if bucket_step and buckets is None:
        raise OptionError("--bucket-step needs --buckets AREA.")
    shapes = None if buckets is None else bucket_shares.buckets_of(buckets, bucket_step)
    packs = {split: Pack(place.path) for split, place in packs_at(place_of(pack)).items()}
    other = Pack(against, images=False) if against else None
    facts = {split: summary.facts(each, other) for split, each in packs.items()}
    if shapes:
        facts = {split: facts[split] | {"buckets": bucket_shares.facts(each, shapes)} for split, each in packs.items()}
    if preview:
        from packtool.audit.previews import write

        for note in write(next(iter(packs.values())), place_of(preview), recipe, augment):
            print(note, file=sys.stderr)
    if not as_json:
        print("\n\n".join("\n".join(summary.text(packs[split], found, other)) for split, found in facts.items()))
    elif "" in facts:
        print_json(facts[""])
    else:
        samples, classes = (
            sum(each["samples"] for each in facts.values()),
            max(each["classes"] for each in facts.values()),
        )
        print_json({"samples": samples, "classes": classes, "splits": facts})
