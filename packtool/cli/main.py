"""The entry point. An error becomes a few lines and an exit status: 1 for data or the system, 2 for a wrong call."""

import contextlib
import os
import re
import sys
import warnings
from typing import Annotated, Any

import typer

from packtool import __version__
from packtool.cli import bench, convert, export, inspect, relabel, verify
from packtool.cli.help import Command
from packtool.errors import OptionError, PacktoolError, PacktoolWarning, printable
from packtool.thread_limit import thread_limit_named

_PLAIN: dict[str, Any] = {
    "add_completion": False,
    "rich_markup_mode": None,
    "pretty_exceptions_enable": False,
    "no_args_is_help": True,
}
app = typer.Typer(**_PLAIN, context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110})
exports = typer.Typer(**_PLAIN, help="Write a pack's samples in another format.")


def _show_version(is_asked: bool) -> None:
    if is_asked:
        from packtool import kernel
        from packtool.images import jpeg

        print(f"packtool {__version__} (kernel: {kernel.chosen_path()}, JPEG decoder: {jpeg.decoder_name()})")
        raise typer.Exit


@app.callback()
def _packtool(
    version: Annotated[
        bool,
        typer.Option(
            "--version", callback=_show_version, is_eager=True, help="Show the version, kernel and JPEG decoder."
        ),
    ] = False,
) -> None:
    """Decode image datasets once, then feed them to a model at close to memory speed."""


app.command("convert", no_args_is_help=True, cls=convert.ConvertCommand)(convert.command)
app.command("inspect", no_args_is_help=True, cls=Command)(inspect.command)
app.command("verify", no_args_is_help=True, cls=Command)(verify.command)
app.command("relabel", no_args_is_help=True, cls=Command)(relabel.command)
app.command("bench", no_args_is_help=True, cls=Command)(bench.command)
exports.command("hdf5", no_args_is_help=True, cls=Command)(export.hdf5)
app.add_typer(exports, name="export")


def _joined_numbers(words: list[str]) -> list[str]:
    """Lets --mean 0.5 0.5 0.5 mean --mean 0.5,0.5,0.5."""
    joined: list[str] = []
    for word in words:
        is_more = len(joined) > 1 and joined[-2] in ("--mean", "--std") and joined[-1].strip(",").count(",") < 2
        if is_more and re.fullmatch(r"-?\d*\.?\d+,?", word):
            joined[-1] = f"{joined[-1].rstrip(',')},{word}"
        else:
            joined.append(word)
    return joined


def _tell(word: str, message: object) -> None:
    print(f"{word}: " + "\n".join(map(printable, str(message).split("\n"))), file=sys.stderr)


def main(arguments: list[str] | None = None) -> None:
    for stream in (sys.stdout, sys.stderr):
        with contextlib.suppress(AttributeError):
            stream.reconfigure(errors="backslashreplace")  # type: ignore[union-attr]
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # nothing here multiplies matrices
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        warnings.simplefilter("always", PacktoolWarning)
        warnings.showwarning = lambda message, *details, **more: _tell("warning", message)
        try:
            with thread_limit_named():
                app(_joined_numbers(sys.argv[1:] if arguments is None else arguments), prog_name="packtool")
        except (PacktoolError, OSError, MemoryError) as error:
            _tell("error", "There is not enough memory." if isinstance(error, MemoryError) else error)
            sys.exit(2 if isinstance(error, OptionError) else 1)
