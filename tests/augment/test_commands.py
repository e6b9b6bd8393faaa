import json

import numpy as np
import pytest
from PIL import Image

import packtool
from packtool.audit.recipes import NAMES
from tests.making import cli, noise


@pytest.mark.parametrize("name", NAMES)
def test_a_recipe_is_timed_by_samples_and_shown(squares, tmp_path, name):
    pack = squares[1]
    timed = cli(
        "bench", pack, "--recipe", name, "--batch-size", 53, "--step-ms", 100, "--epochs", 1, "--warmup", 0, "--json"
    )
    assert 53 < json.loads(timed.out)["images_per_second"] <= 530
    assert cli("inspect", pack, "--preview", tmp_path / "plain.png").status == 0
    assert cli("inspect", pack, "--preview", tmp_path / "augmented.png", "--recipe", name).status == 0
    plain, augmented = (np.asarray(Image.open(tmp_path / f"{each}.png"))[6:166, 6:] for each in ("plain", "augmented"))
    assert (plain != augmented[:, : plain.shape[1]]).mean() > 0.5


@pytest.mark.parametrize("name", ["deit", "simclr"])
def test_a_recipes_preview_draws_the_moved_boxes(out, tmp_path, name):
    with packtool.Writer(out) as writer:
        for _ in range(6):
            writer.add(np.zeros_like(noise(0, 60, 60)), [0], boxes=np.float32([[15, 15, 45, 45]]))
    assert cli("inspect", out, "--preview", tmp_path / "sheet.png", "--recipe", name).status == 0
    assert (np.asarray(Image.open(tmp_path / "sheet.png")) == (242, 0, 0)).all(axis=2).sum() > 2000


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["bench", "--recipe", "mae"], "--recipe must be one of deit, trivial, simclr, dino"),
        (["bench", "--recipe", "deit", "--flip"], "has its own crop and flip"),
        (["inspect", "--recipe", "deit"], "needs --preview"),
    ],
)
def test_a_wrong_use_of_a_recipe_is_a_wrong_call(squares, words, message):
    done = cli(*words, squares[1])
    assert done.status == 2 and message in done.err
