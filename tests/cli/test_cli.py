import pytest
import typer

import packtool
from packtool.cli.main import app
from packtool.sources.formats import FORMATS
from tests.making import cli, python


def test_the_summary_ends_with_a_line_that_reads_the_pack(pictures, out):
    for kind in ("imagenet", "folder"):
        done = python("-m", "packtool", "convert", kind, pictures, out, "--overwrite")
        assert "images/s" in done.stderr and "30 samples, 3 classes" in done.stdout
        exec(done.stdout.splitlines()[-1].strip(), names := {"packtool": packtool})
        assert names["images"].shape == (30, 3, 224, 224)


@pytest.mark.parametrize(
    "flags",
    [
        ["--resize", "0"],
        ["--resize", "big"],
        ["--size", "3x"],
        ["--size", "8", "--resize", "8"],
        ["--dtype", "int8"],
        ["--quality", "50"],
        ["--mean", "0.5"],
        ["--store", "jpeg", "--dtype", "float32"],
        ["--store", "compact", "--quality", "50"],
        ["--store", "jpeg", "--subsampling", "422"],
        ["--background", "plaid"],
        ["--shard-size", "huge"],
        ["--images", "x"],
        ["--nonsense"],
        ["--color", "gray", "--normalize", "imagenet"],
    ],
)
def test_a_wrong_call_exits_with_2(pictures, out, flags):
    status, printed, error = cli("convert", "folder", pictures, out, *flags)
    assert (status, printed) == (2, "") and error and not out.exists()


@pytest.mark.parametrize("kind", [*FORMATS, "auto"])
@pytest.mark.parametrize("source", ["missing", "empty", "page.html"])
def test_a_missing_or_wrong_source_exits_with_1_and_a_line(tmp_path, out, kind, source):
    (tmp_path / "empty").mkdir()
    (tmp_path / "page.html").write_text("<html>404</html>")
    status, printed, error = cli("convert", kind, tmp_path / source, out)
    assert (status, printed, error.count("\n")) == (1, "", 1) and source in error and not out.exists()


@pytest.mark.parametrize("command", ["inspect", "verify", "bench"])
def test_a_folder_that_is_no_pack_is_named(pictures, command):
    status, _, error = cli(command, pictures)
    assert status == 1 and f"{pictures.as_posix()} is not a pack" in error


def test_a_split_of_a_pack_without_splits_points_to_the_pack(pictures, out):
    cli("convert", pictures, out)
    assert f"{out} is one pack" in cli("inspect", out / "train").err


def test_version_names_the_kernel_and_the_decoder():
    printed = python(
        "-m", "packtool", "--version", env={"PACKTOOL_KERNEL": "portable", "PACKTOOL_JPEG": "opencv"}
    ).stdout
    assert printed == f"packtool {packtool.__version__} (kernel: portable, JPEG decoder: opencv)\n"


def test_help_covers_every_option_and_loads_no_numpy():
    commands = [typer.main.get_command(app)]
    for command in commands:
        commands += getattr(command, "commands", {}).values()
        assert command.help and all(parameter.help for parameter in command.params)
    assert (
        len(commands) == 8 and "numpy" not in python("-X", "importtime", "-m", "packtool", "convert", "--help").stderr
    )


def test_the_public_names_are_these():
    assert packtool.__all__ == [
        "Buckets",
        "Dataset",
        "PacktoolError",
        "PacktoolWarning",
        "Preprocess",
        "RandomCrop",
        "RandomResizedCrop",
        "Reader",
        "Writer",
        "convert",
    ]
    assert all(getattr(packtool, name).__doc__ for name in packtool.__all__)
