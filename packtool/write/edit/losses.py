"""`--overwrite` starts afresh. If that would lose splits or edits, it stops, unless `--discard` names them.

`splits` are those at OUT that the source lacks. `edits` are appends, relabels and drops, and with them the record of
each sample's side. The old pack stays whole until the new one is, so the disk needs room for both.
"""

from collections.abc import Collection

from packtool.amounts import counted
from packtool.errors import PackError, PacktoolError
from packtool.pack import Manifest
from packtool.pack.edits import edits_of
from packtool.storage.place import Place
from packtool.write.edit.rewriting import SPARE_STEM


def require_consent(
    out: Place, packs: dict[Place, Manifest | None], splits: Collection[str], discard: str | None
) -> None:
    """`packs` are those at OUT, with their manifests where those are sound. `splits` are the source's."""
    losses = {
        "splits": [
            f"{folder}: {counted(old.samples, 'sample') if old else 'a damaged pack'}, in a split that the source lacks"
            for folder, old in packs.items()
            if folder != out and folder.name not in splits
        ],
        "edits": [f"{folder}: {edits}" for folder, old in packs.items() if (edits := _edits(folder, old))],
    }
    needed = [word for word, lines in losses.items() if lines]
    if lines := [f"  {line}" for word in needed if word not in (discard or "") for line in losses[word]]:
        raise PacktoolError(
            "\n".join([f"Overwriting {out} would lose:", *lines])
            + f"\nTo go on all the same, pass --discard {','.join(needed)}. Otherwise use --append, or another place."
        )


def _edits(folder: Place, manifest: Manifest | None) -> str:
    """In words, or "" if there are none."""
    unknown = "its edits, whose record is damaged (--repair may mend that)"
    if manifest is None:
        return unknown if any(each.name.startswith(SPARE_STEM) for each in folder.entries()) else ""
    try:
        edits = edits_of(folder, manifest)
    except PackError:
        return unknown
    counts = {
        "appended": edits.appended,
        "relabelled": len(edits.relabelled),
        "dropped": len(edits.dropped) - len(edits.replaced) - len(edits.duplicates),
    }
    told = ", ".join(f"{count:,} {word}" for word, count in counts.items() if count)
    return told and f"its edits ({told})"
