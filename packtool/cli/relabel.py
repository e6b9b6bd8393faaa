"""packtool relabel"""

from typing import Annotated

import typer


def command(
    pack: Annotated[str, typer.Argument(metavar="PACK", help="A pack, or a folder with one for each split.")],
    table: Annotated[
        str | None,
        typer.Argument(metavar="[TABLE]", help="A CSV, TSV or JSON table of samples' names and their right labels."),
    ] = None,
    drop: Annotated[
        str | None,
        typer.Option(
            metavar="LIST",
            help="A file with the name of a sample to drop on each line. Or what packtool inspect --json prints: then "
            "the samples that --against found are dropped, and all but the first of each group of duplicates.",
        ),
    ] = None,
    label_column: Annotated[
        str | None, typer.Option(metavar="NAME", help="The table's column of new labels, where there is doubt.")
    ] = None,
    new_classes: Annotated[
        bool, typer.Option("--new-classes", help="Add the table's classes that the pack lacks. They go last.")
    ] = False,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Only print what would change.")] = False,
    quiet: Annotated[bool, typer.Option("--quiet", help="Don't print what changed.")] = False,
) -> None:
    """Correct labels and drop samples, without rewriting pixels."""
    from packtool.storage.paths import place_of
    from packtool.write.edit.relabelling import Request, relabel
    from packtool.write.summary import say

    files = (None if path is None else place_of(path) for path in (table, drop))
    lines = relabel(Request(place_of(pack), next(files), next(files), label_column, new_classes, dry_run))
    if dry_run or not quiet:
        say(lines)
