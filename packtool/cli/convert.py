"""packtool convert. Its flags are made from the options' one declaration."""

import dataclasses
import inspect
import os
import sys
from typing import Annotated, Any

import typer

from packtool.cli.help import Command
from packtool.errors import OptionError
from packtool.sources.formats import AUTO, FORMATS
from packtool.sources.options import flag_of
from packtool.write.options import Options

# For --help. Each option is in one of these.
_TOPICS = {
    "Common options": "resize crop size store labels like on_error duplicates dry_run quiet help",
    "A pack that exists": "append changed overwrite discard repair",
    "Pixels": "shrink_only fit interpolation fast_decode color dtype normalize mean std exif background input_range "
    "nodata",
    "Labels and tables": "classes label_column label_separator missing_label columns split_column name_labels "
    "class_folders",
    "Masks, keypoints and turned boxes": "masks mask_values snap_masks ignore_index with_ flip_idx",
    "Several images to a sample": "role side_by_side",
    "Sources": "ignore on_doubt infer extensions boxes_on box_format box_units yolo_rows unlabelled images axes",
    "Storage": "quality subsampling shuffle shard_size",
    "Running, and limits": "workers engine address max_pixels max_record_size max_label_size",
}


class ConvertCommand(Command):
    """Its first argument may be left out, and its help is grouped."""

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        given, more, _ = self.make_parser(ctx).parse_args(args=list(args))
        words = [word for name in ("kind", "src", "out") if isinstance(word := given.get(name), str)]
        if more or (len(words) == 3 and words[0] not in FORMATS and all(map(os.path.isfile, words[:2]))):
            raise OptionError(
                "convert takes one SRC. For several files, name their folder, or put a pattern in quotes, as in "
                "'train-*.tar' or 'train-{000..123}.tar'."
            )
        lacks_the_kind = len(words) in (1, 2) and (words[0] not in FORMATS or os.path.exists(words[0]))
        return super().parse_args(ctx, [AUTO, *args] if lacks_the_kind else args)

    def topics(self, ctx: Any) -> dict[str, list[Any]]:
        named = {each.name: each for each in self.params} | {"help": self.get_help_option(ctx)}
        return {topic: [named[name] for name in names.split()] for topic, names in _TOPICS.items()}


def command(
    kind: Annotated[
        str, typer.Argument(metavar="[KIND]", help="The kind of source. Without it, the kind is recognised.")
    ],
    src: Annotated[
        str, typer.Argument(metavar="SRC", help="A file, folder, archive, quoted pattern or URL. It is only read.")
    ],
    out: Annotated[str, typer.Argument(metavar="OUT", help="A new folder or URL for the pack.")],
    **options: Any,
) -> None:
    """Convert a dataset into a pack, once.

    A source with splits gives OUT/train, OUT/val and so on. If a conversion is stopped, the same command goes on
    with it.
    """
    from packtool.write.conversion import convert

    try:
        convert(kind, src, out, **options)
    except KeyboardInterrupt:
        print("Stopped. The same command goes on from the finished shards.", file=sys.stderr)
        raise typer.Exit(130) from None


def _parameter(field: "dataclasses.Field[Any]") -> inspect.Parameter:
    form, kinds = field.metadata["value"], [kind for kind in field.metadata["kinds"] if kind in FORMATS]
    kind: Any = int | None if form in ("N", "SEED") else str | None if form else bool
    kind = list[str] | None if field.name in ("discard", "ignore", "role") else kind  # it may be repeated
    flag = typer.Option(
        flag_of(field.name),
        help=field.metadata["help"] + (f" For {', '.join(kinds)}." if kinds else ""),
        metavar="|".join(form) if isinstance(form, tuple) else form or None,
        show_default=bool(field.default),
    )
    return inspect.Parameter(
        field.name, inspect.Parameter.KEYWORD_ONLY, default=field.default, annotation=Annotated[kind, flag]
    )


def _declare() -> None:
    fields = dataclasses.fields(Options)
    parameters = [*list(inspect.signature(command).parameters.values())[:3], *map(_parameter, fields)]
    command.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
    command.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
    kinds = (f"  {name:<14}{kind.holds}\n{'':18}{kind.command(name)}" for name, kind in FORMATS.items())
    command.__doc__ = "\n\n".join([inspect.cleandoc(command.__doc__ or ""), "\b\nKIND is one of:\n" + "\n".join(kinds)])


_declare()
