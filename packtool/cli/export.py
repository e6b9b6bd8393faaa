"""packtool export"""

from typing import Annotated

import typer

from packtool.amounts import counted


def hdf5(
    pack: Annotated[str, typer.Argument(metavar="PACK", help="The pack.")],
    file: Annotated[str, typer.Argument(metavar="FILE.h5", help="The file to write.")],
    overwrite: Annotated[bool, typer.Option("--overwrite", help="Replace the file if it exists.")] = False,
    quiet: Annotated[bool, typer.Option("--quiet", help="Show no progress bar and no summary.")] = False,
) -> None:
    """Write a pack as one HDF5 file, which convert hdf5 turns back into the same samples.

    It checks the pack's checksums, and writes images, labels, names, classes, roles/NAME and fields/NAME. Arrays of
    varying shape are flat rows, with their shapes under shapes/. A name that HDF5 can't take is spelled as in a URL.
    """
    from packtool.pack.pack import Pack
    from packtool.storage.paths import place_of
    from packtool.write.export import export_hdf5

    opened, place = Pack(pack), place_of(file)
    export_hdf5(opened, place, overwrite, quiet)
    if not quiet:
        kind = (
            f"normalised {opened.recipe.dtype}" if opened.recipe.normalized else f"plain {opened.recipe.dtype} pixels"
        )
        print(f"{place}: {counted(opened.samples, 'sample')}, as {kind}.")
