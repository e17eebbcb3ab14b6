"""Stored vectors are reused for as long as a method's revision stays, so its outputs must stay too.

After a deliberate change, raise the method's `revision` and run `python -m tests.methods.test_golden`.
"""

import json
import tempfile
from pathlib import Path

import numpy as np
import pytest
import torch

from fgir.datasets.photos import DECODER_REVISION
from tests.methods.embedding import embed, method
from tests.photos import picture

GOLDEN = Path(__file__).with_name("golden.json")
ON_VGG = ["mac", "avg", "gem", "spoc", "crow", "rmac", "scda", "scda-plus", "scda-flip-plus"]
METHODS = [
    *ON_VGG,
    *[
        "sgem",
        "sgem-plus",
        "sgem-flip-plus",
        "two-stage-frozen",
        "timm:model=resnet18.a1_in1k",
        "dinov2-small",
    ],
    *["focus", "focus-fast", "hf:model=facebook/dinov2-small", "tests.models:tiny"],
]


def write_scene(folder):
    scene = picture(1, 1, (200, 150))
    scene.paste(picture(2, 2, (9, 9)).resize((70, 60), 0), (100, 40))
    scene.save(path := Path(folder) / "scene.png")
    return path


def measure(folder):
    """Eight fixed random projections stand for each vector."""
    made = embed(METHODS, [write_scene(folder)])
    return {
        text: {
            "revision": [method(text).revision, DECODER_REVISION],
            "projections": (vectors[0] @ np.random.default_rng(0).normal(size=(vectors.shape[1], 8)))
            .round(4)
            .tolist(),
        }
        for text, vectors in made.items()
    }


def agree(one, other):
    return np.allclose(one["projections"], other["projections"], atol=2e-3)


def test_outputs_change_only_with_the_revision(tmp_path):
    golden = json.loads(GOLDEN.read_text())
    for text, now in measure(tmp_path).items():
        assert now["revision"] == golden[text]["revision"], f"Record {text} again: see this file's docstring."
        assert agree(now, golden[text]), f"The vectors of {text} have changed. Raise its revision."


@pytest.mark.cuda
@pytest.mark.parametrize(("precision", "cosine"), [("fp32", 0.9999), ("bf16", 0.98), ("fp16", 0.98)])
def test_a_gpu_gives_the_vectors_of_a_cpu(precision, cosine, tmp_path):
    paths = [write_scene(tmp_path)]
    on_cpu, on_gpu = embed(METHODS, paths), embed(METHODS, paths, "cuda", precision)
    cosines = {
        text: torch.cosine_similarity(*map(torch.tensor, (on_cpu[text], on_gpu[text]))) for text in METHODS
    }
    assert {text: each.item() for text, each in cosines.items() if each < cosine} == {}


if __name__ == "__main__":
    old = json.loads(GOLDEN.read_text()) if GOLDEN.exists() else {}
    with tempfile.TemporaryDirectory() as scratch:
        new = measure(scratch)
    for name in old.keys() & new.keys():
        if old[name]["revision"] == new[name]["revision"] and not agree(old[name], new[name]):
            raise SystemExit(f"The vectors of {name} have changed, but its revision has not.")
    GOLDEN.write_text(
        "{\n" + ",\n".join(f" {json.dumps(k)}: {json.dumps(v)}" for k, v in new.items()) + "\n}\n"
    )
