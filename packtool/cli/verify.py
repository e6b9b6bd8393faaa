"""packtool verify"""

from typing import Annotated

import typer

from packtool.amounts import counted
from packtool.errors import OptionError, PackError

_LISTED = 50


def command(
    pack: Annotated[str, typer.Argument(metavar="PACK", help="A pack, or a folder with one for each split.")],
    source: Annotated[
        str | None,
        typer.Option(
            metavar="SRC",
            help="Also decode samples of this source with Pillow, and compare pixels, labels, boxes and masks.",
        ),
    ] = None,
    labels: Annotated[
        str | None, typer.Option(metavar="PATH", help="The --labels that the pack was converted with.")
    ] = None,
    masks: Annotated[
        str | None, typer.Option(metavar="PATH", help="The --masks that the pack was converted with.")
    ] = None,
    samples: Annotated[int, typer.Option(metavar="N", min=1, help="How many samples --source compares.")] = 1000,
    everything: Annotated[bool, typer.Option("--all", help="Compare every sample with --source.")] = False,
    seed: Annotated[int, typer.Option(metavar="N", min=0, help="Which samples --source compares.")] = 0,
    quiet: Annotated[bool, typer.Option("--quiet", help="Show no progress bar.")] = False,
) -> None:
    """Check every file of a pack against its size and checksum, and name the damaged samples.

    --source shares no decoding or geometry with the converter. It does share the parsers of label files, so look at
    inspect --preview too. It compares the samples that this source has, but not labels that were corrected.
    """
    from packtool.audit import oracle, pairing, verify
    from packtool.pack.folders import packs_at
    from packtool.pack.pack import Pack
    from packtool.storage.paths import place_of

    if (everything or labels or masks) and not source:
        raise OptionError("--all, --labels and --masks need --source.")
    faults = []
    for place in packs_at(place_of(pack)).values():
        try:
            damaged = verify.damage_in(place, quiet)
        except PackError as error:
            faults.append(str(error))
            continue
        if damaged:
            faults += [
                *damaged,
                f"{place}: {counted(len(damaged), 'file')} damaged. Run its convert command again with --repair.",
            ]
            continue
        opened = Pack(place.path)
        print(
            f"{place} is sound: {counted(opened.samples, 'sample')} in "
            f"{counted(len(opened.manifest.files()) + 1, 'file')}."
        )
        if source:
            count, lines = oracle.differences(
                opened, place_of(source), pairing.Paths(labels, masks), None if everything else samples, seed, quiet
            )
            if lines:
                faults += [*lines[:_LISTED], f"{place} does not match its source: {counted(len(lines), 'difference')}."]
            else:
                print(f"{place} matches its source in the {counted(count, 'sample')} compared.")
    if faults:
        raise PackError("\n".join(faults))
