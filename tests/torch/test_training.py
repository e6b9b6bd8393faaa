import json
import os
import re
import socket
import subprocess
import sys

import pytest

from tests.making import ROOT, convert, python

pytest.importorskip("torch")
pytestmark = pytest.mark.slow


def torchrun(count, *arguments, **options):
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    flags = ["--nproc-per-node", count, "--master-addr", "127.0.0.1", "--master-port", port]
    return python("-m", "torch.distributed.run", *flags, *arguments, **options)


def logged(folder, pattern):
    """The steps of each rank, and all their indices."""
    logs = [file.read_text().splitlines() for file in sorted(folder.glob(pattern))]
    return [len(log) for log in logs], [int(word) for log in logs for line in log for word in line.split()]


@pytest.mark.parametrize(("count", "steps"), [(2, 32), (3, 21)])
def test_torchrun_takes_equal_steps_and_each_index_once(numbered, tmp_path, count, steps):
    torchrun(count, "-m", "tests.torch.ranks_program", numbered, tmp_path, 0)
    taken, indices = logged(tmp_path, "*.txt")
    assert taken == [steps] * count and sorted(indices) == list(range(1003))


def test_ranks_that_are_seeded_apart_take_rank_0s_seed_and_never_wait_for_each_other(numbered, tmp_path):
    done = torchrun(2, "-m", "tests.torch.seeds_program", numbered, tmp_path)
    first, second = (json.loads((tmp_path / f"{rank}.json").read_text()) for rank in range(2))
    assert first["seeds"] == second["seeds"] and first["seeds"][0] == first["alone"] != second["alone"]
    assert len(set(first["seeds"])) == len(first["seeds"]) and first["seeds"][-1] == 0
    for own, other in zip(first["shares"], second["shares"], strict=True):
        assert sorted(own + other) == list(range(1003))
    assert done.stderr.count("for rank 0's seed") == 1
    late = [own + other for own, other in zip(first["late"], second["late"], strict=True)]
    assert list(map(sorted, late)) == [list(range(1003))] * 3 and len(set(map(tuple, late))) == 3
    capped = [frozenset(own + other) for own, other in zip(first["capped"], second["capped"], strict=True)]
    assert list(map(len, capped)) == [80] * 4 and len(set(map(tuple, first["capped"] + second["capped"]))) == 8
    of_seeds, of_indices = sorted(first["errors"] + second["errors"])
    assert "same seed=" in of_seeds and "different indices=" in of_indices


def test_a_rank_reads_on_after_rank_0_has_ended(numbered):
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    options = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True, "cwd": ROOT}
    command = [sys.executable, "-m", "tests.torch.early_end_program", str(numbered), str(port)]
    environment = {**os.environ, "GLOO_SOCKET_IFNAME": "lo"}
    ranks = [subprocess.Popen([*command, rank], env=environment, **options) for rank in "01"]
    try:
        first, second = (rank.communicate("\n", timeout=120)[0] for rank in ranks)
    finally:
        for rank in ranks:
            rank.kill()
    assert first == "502 502\n" and second.startswith("501 501\nRank 0 seems to have ended")


def test_killed_on_three_ranks_and_resumed_on_two(numbered, tmp_path):
    assert torchrun(3, "-m", "tests.torch.ranks_program", numbered, tmp_path, 7, check=False).returncode
    torchrun(2, "-m", "tests.torch.ranks_program", numbered, tmp_path, 0)
    taken, indices = logged(tmp_path, "*.txt")
    assert taken == [21, 21, 7, 7, 7] and sorted(indices) == list(range(1003))


@pytest.mark.parametrize(("devices", "steps"), [(1, 30), (1, 21), (2, 15)])
def test_lightning_fits_resumes_validates_tests_and_predicts(numbered, tmp_path, devices, steps):
    pytest.importorskip("lightning")
    for most in (steps, -1):
        python(ROOT / "tests/torch/lightning_program.py", numbered, tmp_path, devices, most)
    epochs = [logged(tmp_path, f"{epoch}-*.txt")[1] for epoch in range(3)]
    assert [sorted(epoch) for epoch in epochs] == [list(range(1003))] * 3 and len(set(map(tuple, epochs))) == 3
    for stage in ("validation1", "validation2", "validation3", "test", "predict"):
        assert sorted(logged(tmp_path, f"{stage}-*.txt")[1]) == list(range(203)), stage


def accuracy(done):
    return float(re.findall(r"accuracy ([\d.]+)%", done.stdout)[-1])


def test_the_cnn_learns_as_well_as_from_torchvisions_loader(fashion, out):
    pytest.importorskip("torchvision")
    convert("mnist", fashion, out)
    arguments = ["-m", "scripts.train_fashion", out, "--epochs", 1, "--samples", 20_000]
    reference = accuracy(python(*arguments, "--torchvision", fashion))
    assert (
        reference > 80
        and accuracy(python(*arguments)) > reference - 1.5
        and accuracy(torchrun(2, *arguments)) > reference - 1.5
    )


def test_resnet18_agrees_with_torchvisions_pipeline(data, tmp_path, out):
    timm = pytest.importorskip("timm")
    try:
        timm.create_model("resnet18.a1_in1k", pretrained=True)
    except (OSError, RuntimeError) as error:
        pytest.skip(f"the weights of resnet18.a1_in1k can't be downloaded: {error}")
    for file in (data / "imagenet/images").iterdir():
        (tmp_path / "val" / file.name[:9]).mkdir(parents=True)
        (tmp_path / "val" / file.name[:9] / file.name).symlink_to(file)
    convert(
        "imagenet",
        tmp_path / "val",
        out,
        resize=235,
        crop=224,
        interpolation="bicubic",
        classes=data / "imagenet/synsets.txt",
    )
    done = python("-m", "scripts.score_resnet", out, "--originals", tmp_path / "val")
    print(done.stdout)
    assert accuracy(done) > 70 and float(re.findall(r"agreement ([\d.]+)%", done.stdout)[0]) >= 99
