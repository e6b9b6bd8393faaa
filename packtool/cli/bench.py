"""packtool bench"""

import json
import re
from typing import Annotated, Any

import typer

from packtool.errors import OptionError

_MOST_STEP_MS = 3_600_000


def _crop(text: str) -> Any:
    from packtool.augment import RandomCrop, RandomResizedCrop

    if text in ("pack", "none"):
        return "pack" if text == "pack" else None
    if not (found := re.fullmatch(r"(?:(random|resized):)?(\d{1,9})(?:x(\d{1,9}))?", text)):
        raise OptionError(f"--crop must be pack, none, 224, 224x320, random:224 or resized:224, not {text!r}.")
    size = int(found[2]), int(found[3] or found[2])
    return size if not found[1] else RandomCrop(size) if found[1] == "random" else RandomResizedCrop(size)


def command(
    pack: Annotated[str, typer.Argument(metavar="PACK", help="The pack.")],
    batch_size: Annotated[int, typer.Option(metavar="N", min=1, help="Samples in a batch.")] = 256,
    crop: Annotated[
        str,
        typer.Option(
            "--crop",
            metavar="CROP",
            help="pack, none, 224 for the centre, random:224, or resized:224 for a random resized crop.",
        ),
    ] = "pack",
    flip: Annotated[bool, typer.Option("--flip", help="Mirror half of the images.")] = False,
    recipe: Annotated[
        str | None,
        typer.Option(
            metavar="NAME",
            help="Augment with deit, trivial, simclr, dino, deeplab or lsj. --crop 160 then sets its size.",
        ),
    ] = None,
    augment: Annotated[
        str | None, typer.Option(metavar="FILE.py:NAME", help="Augment with your own steps. The file is imported.")
    ] = None,
    dtype: Annotated[str, typer.Option(metavar="float32|float16|uint8", help="The batches' type.")] = "float32",
    layout: Annotated[str, typer.Option(metavar="NCHW|NHWC", help="The batches' axes.")] = "NCHW",
    threads: Annotated[
        int | None, typer.Option(metavar="N", min=1, help="The Reader's threads. Default: all usable cores.")
    ] = None,
    prefetch: Annotated[int | None, typer.Option(metavar="N", min=1, help="Batches to prepare ahead.")] = None,
    shuffle_window: Annotated[
        int | None, typer.Option(metavar="K", min=1, help="Shuffle among K shards at a time, and not among all.")
    ] = None,
    seed: Annotated[int, typer.Option(metavar="N", min=0, help="The shuffle's seed.")] = 0,
    warmup: Annotated[
        int, typer.Option("--warmup", "--warmup-epochs", metavar="N", min=0, help="Epochs to run before measuring.")
    ] = 1,
    iterations: Annotated[
        int,
        typer.Option(
            "--iterations",
            "--epochs",
            metavar="N",
            min=1,
            help="Epochs to measure. Short ones are repeated for half a second.",
        ),
    ] = 3,
    batches: Annotated[
        int | None,
        typer.Option(metavar="N", min=1, max=2**62, help="End each epoch after N batches. For a large pack."),
    ] = None,
    step_ms: Annotated[
        float, typer.Option(metavar="MS", min=0, help="Sleep this long after each batch, as a training step would.")
    ] = 0,
    cold: Annotated[bool, typer.Option("--cold", help="Drop the pack from the page cache before each epoch.")] = False,
    cache_dir: Annotated[
        str | None, typer.Option(metavar="DIR", help="Where shards from object storage are kept.")
    ] = None,
    cache_size: Annotated[str | None, typer.Option(metavar="SIZE", help="How much of them is kept.")] = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print the figures as JSON.")] = False,
) -> None:
    """Time shuffled epochs of a pack on this machine, and say whether the CPU or the disk limits them.

    It prints the speed, the waits that a trainer would see and the peak memory. A sample counts once, however many
    views it has. With --augment it lists the time that each step adds, and marks the foreign ones. NAME is the steps,
    or a function without arguments that gives them. The file is imported, so keep its training under a check of
    __name__.

    After a random resized crop and a flip, the recipe deit has timm's RandAugment, erasing and Mixup, and trivial has
    TrivialAugmentWide and erasing. simclr has two views, and dino two large and eight small ones. For masks and
    objects, deeplab and lsj have a random scale, a padded crop and a flip, at 512 and 640: give them a batch size of
    about 16. The others' size is the pack's default crop, that of its images if they are small, or 224.
    """
    from packtool.audit import bench
    from packtool.pack.pack import Pack
    from packtool.pack.usual_fields import fields_with_shapes
    from packtool.read.reader import Reader
    from packtool.storage.paths import place_of

    if not 0 <= step_ms <= _MOST_STEP_MS:  # NaN too
        raise OptionError(f"--step-ms must be from 0 to {_MOST_STEP_MS:,}, not {step_ms}.")

    images = {"crop": _crop(crop), "flip": flip}
    if recipe is not None:
        from packtool.audit.recipes import options_from

        if flip or not (crop == "pack" or isinstance(images["crop"], tuple)):
            raise OptionError("A recipe has its own crop and flip. With it, --crop takes only a size, such as 160.")
        images = options_from(recipe, augment, Pack(pack, images=False), None if crop == "pack" else images["crop"])
    elif augment is not None:
        from packtool.audit.recipes import users_steps

        images["augment"] = users_steps(augment)

    fields = fields_with_shapes(Pack(pack, images=False).manifest)

    def open_reader() -> Reader:
        return Reader(
            pack, batch_size, shuffle=True, seed=seed, shuffle_window=shuffle_window, dtype=dtype, layout=layout,
            rank=0, world_size=1, threads=threads, prefetch=prefetch, cache_dir=cache_dir, cache_size=cache_size,
            fields=fields, **images,
        )  # fmt: skip

    found = bench.measure(
        place_of(pack),
        open_reader,
        threads,
        bench.Trial(warmup, iterations, batches, step_ms / 1000, cold),
    )
    print(json.dumps(found, indent=1) if as_json else "\n".join(bench.text(found, step_ms > 0)))
