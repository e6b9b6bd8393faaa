import json

import pytest

from tests.torch.test_training import torchrun

pytest.importorskip("accelerate")
pytestmark = pytest.mark.slow


def test_the_right_ways_count_each_sample_once_and_the_wrong_ones_raise(packs, tmp_path):
    torchrun(3, "-m", "tests.frameworks.accelerate_program", packs, tmp_path)
    found = json.loads((tmp_path / "found.json").read_text())
    right = {
        "prepared": list(range(101)),
        "prepared, few": [7, 5],
        "prepared, by ones": list(range(101)),
        "syncs": [False] * 4 + [True],
        "in buckets": list(range(101)),
        "together": list(range(101)),
        "sampled": [5, 1, 2, 3, 4, 4, 9, 8, 7, 6],
        "resumed": list(range(101)),
        "unshared in a DataLoader": list(range(101)),
        "shuffled, uneven": list(range(101)),
        "shuffled, by ones": list(range(101)),
        "bare, even": list(range(99)),
        "bare, parts": list(range(99)),
        "bare, sums": sum(range(101)),
    }
    wrong = {
        "skipped": "Leave skip_first_batches out",
        "in a DataLoader": "lose the rest",
        "batched again": "packtool.transformers.Trainer",
        "bare": "counts every sample 3 times",
        "bare, uneven": "would fail or hang at the last batch. Write packtool.accelerate.prepare",
        "passed by": "accelerator.prepare passes a Reader by",
    }
    ours, with_a_dataloader = found["scheduler"]
    assert ours == pytest.approx(with_a_dataloader) and 0.2 < ours < 0.4
    assert {name: found[name] for name in right} == right
    assert {name: found[name] for name in wrong if wrong[name] not in found[name]} == {}


def test_ranks_that_share_a_models_layers_get_the_same_batches(packs, tmp_path):
    torchrun(4, "-m", "tests.frameworks.mesh_program", packs, tmp_path)
    for way in ("argument", "accelerate"):
        shares = [json.loads((tmp_path / f"{rank}.json").read_text())[way] for rank in range(4)]
        assert shares[0] == shares[1] and shares[2] == shares[3]
        assert sorted(shares[0]["indices"] + shares[2]["indices"]) == list(range(101))
