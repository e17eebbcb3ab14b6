import shutil
import signal
import subprocess
import sys
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import torch

from fgir.embedding.decoding import jobs_for
from fgir.embedding.engine import Engine
from fgir.embedding.stage import bound_method
from fgir.errors import InputError
from fgir.hardware import resolve_runtime
from fgir.methods.build import build_method
from fgir.methods.catalogue import recipe_files
from fgir.methods.spec import Spec
from fgir.scoring.queries import score_queries
from fgir.store import checkpoints, files
from fgir.store.root import open_store
from fgir.training import inputs, loop
from fgir.training.pinning import NEED_A_CHECKPOINT
from fgir.training.report import summary
from fgir.training.stage import train_checkpoint
from fgir.training.step import Descent
from tests.photos import picture
from tests.training.tiny import job_for, tiny, weights_of

KILLED_AT_STEP_5 = """
import os, sys
from fgir.training import job, loop, stage, step
loop.SECONDS_BETWEEN_SAVES = 0
real = step.Descent.step
step.Descent.step = lambda self, terms, at, steps: real(self, terms, at, steps) if at < 4 else os.kill(os.getpid(), 9)
stage.train_checkpoint(job.Job.from_json(sys.argv[1]))
"""


@pytest.fixture
def job(store, dataset, backbone):
    return job_for(store, dataset, tiny("two-stage", backbone))


def table(store, checkpoint, file):
    return pd.read_parquet(store.uri(checkpoint.path(file)))


def elsewhere(job, tmp_path):
    """The same job in an empty store."""
    store = open_store(tmp_path / "other", create=True)
    shutil.copytree(job.store.uri("manifests"), store.uri("manifests"))
    return replace(job, store=store)


def spoil_steps(monkeypatch, spoil):
    real = Descent.step
    monkeypatch.setattr(loop, "SECONDS_BETWEEN_SAVES", 0)
    monkeypatch.setattr(
        Descent, "step", lambda self, terms, at, steps: real(self, spoil(terms, at), at, steps)
    )


def interrupt(job, monkeypatch, step):
    def spoil(terms, at):
        if at == step:
            raise KeyboardInterrupt
        return terms

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        spoil_steps(patch, spoil)
        train_checkpoint(job)


def test_the_list_of_methods_that_need_a_checkpoint_is_complete():
    found = {name for name in recipe_files().keys() - {"timm", "hf"} if _needs_one(name)}
    assert found == set(NEED_A_CHECKPOINT)


def _needs_one(name):
    return getattr(build_method(Spec(name)), "needs_checkpoint", False)


@pytest.mark.parametrize("name", NEED_A_CHECKPOINT)
def test_a_method_learns_and_its_checkpoint_is_the_model_that_was_validated(store, dataset, backbone, name):
    job = job_for(store, dataset, tiny(name, backbone), epochs=3, batch_size=24, learning_rate=3e-4)
    checkpoint, _ = train_checkpoint(job)
    losses = table(store, checkpoint, checkpoints.LOSSES).drop(columns=["step", "epoch"]).sum(axis=1)
    assert losses.iloc[-1] < losses.iloc[0]
    scores = table(store, checkpoint, checkpoints.VALIDATION).set_index("epoch")["map@r"]
    assert list(scores.index) == [0, 1, 2, 3] and scores[checkpoint.facts["epoch"]] == scores[1:].max()

    held = job.rows[job.rows.label > "class3"].assign(is_query=True, is_gallery=True).reset_index()
    method = bound_method(store, f"{name}:checkpoint=any@{checkpoint.id}")
    engine = Engine({name: method}, resolve_runtime("cpu", "fp32"))
    vectors = engine.collect(jobs_for(held, {name: held.key}))[name][1]
    vectors = vectors * np.repeat(np.sqrt(method.block_weights()), 16).astype(np.float32)
    assert score_queries(vectors, held, ["map@r"])["map@r"].mean() == pytest.approx(
        scores[1:].max(), abs=1e-6
    )


def test_the_cache_follows_training_data_and_settings_alone(job, store, dataset, backbone):
    first, cached = train_checkpoint(job)
    assert not cached
    (dataset / "train/class0/0.png").rename(dataset / "train/class0/renamed.png")
    picture(8, 99).save(dataset / "test/class8/new.png")
    assert train_checkpoint(job_for(store, dataset, f"{job.method},theta=0.1")) == (first, True)

    others = [
        job_for(store, dataset, job.method, **each)
        for each in ({"seed": 1}, {"epochs": 3}, {"validation": 0})
    ]
    others.append(job_for(store, dataset, f"{job.method},filters=3"))
    (dataset / "train/class0/1.png").rename(dataset / "train/class1/relabelled.png")
    others.append(job_for(store, dataset, job.method))
    assert len({first.job, *(each.key for each in others)}) == 6


def test_a_seed_repeats_whatever_the_test_photos_and_the_memory(job, dataset, tmp_path, monkeypatch):
    before = torch.get_rng_state()
    first, _ = train_checkpoint(job)
    assert torch.equal(before, torch.get_rng_state())
    shutil.rmtree(dataset / "test")  # Training never opens them.
    monkeypatch.setattr(inputs, "KEPT_BYTES", 0)
    assert train_checkpoint(elsewhere(job, tmp_path))[0].digests == first.digests
    other, _ = train_checkpoint(replace(job, options=replace(job.options, seed=1)))
    assert other.digests[checkpoints.WEIGHTS] != first.digests[checkpoints.WEIGHTS]


def test_a_killed_training_resumes_to_the_same_weights(store, dataset, backbone, tmp_path):
    job = job_for(store, dataset, tiny("two-stage", backbone), validation=0)
    assert (
        subprocess.run([sys.executable, "-c", KILLED_AT_STEP_5, job.to_json()]).returncode == -signal.SIGKILL
    )
    said = []
    resumed, _ = train_checkpoint(job, said.append)
    assert "going on from step 4 of 8" in said[0] and "about 1 minute" in said[0]
    assert resumed.digests == train_checkpoint(elsewhere(job, tmp_path))[0].digests
    assert list(files.list_files(store.uri("training", job.key))) == ["checkpoint.json"]


@pytest.mark.parametrize(
    ("name", "settings"),
    [
        ("two-stage", {"recipe": "paper"}),
        ("triplet", {}),
        ("crl", {"precision": "fp16"}),
        *[
            pytest.param(name, {"device": "cuda", "precision": "auto"}, marks=pytest.mark.cuda)
            for name in NEED_A_CHECKPOINT
        ],
    ],
)
def test_resuming_within_an_epoch_keeps_weights_and_curves(
    store, dataset, backbone, tmp_path, monkeypatch, name, settings
):
    job = job_for(store, dataset, tiny(name, backbone), **settings)
    interrupt(job, monkeypatch, 4)
    assert train_checkpoint(job)[0].digests == train_checkpoint(elsewhere(job, tmp_path))[0].digests


def test_damaged_files_are_made_again(job, store, tmp_path, monkeypatch):
    interrupt(job, monkeypatch, 2)
    (state,) = files.list_files(store.uri("training", job.key))
    files.write_bytes(store.uri("training", job.key, state), b"damaged")
    first, _ = train_checkpoint(job)
    files.write_bytes(store.uri(first.path(checkpoints.WEIGHTS)), b"damaged")
    with pytest.raises(InputError, match="is missing or damaged"):
        weights_of(store, first)
    again, cached = train_checkpoint(job)
    assert not cached and again.digests == first.digests and weights_of(store, again)


def test_a_nan_loss_names_its_term_and_keeps_the_last_good_epoch(job, store, monkeypatch):
    spoil_steps(
        monkeypatch, lambda terms, at: terms | {"part": terms["part"] * torch.nan} if at == 4 else terms
    )
    with pytest.raises(
        loop.Diverged, match=r"after 4 of 6 steps: the loss term 'part' is nan. Lower"
    ) as raised:
        train_checkpoint(job)
    kept = checkpoints.find_checkpoint(store, str(raised.value).rpartition("checkpoint=")[2].rstrip("."))
    assert kept.facts["epoch"] == 1 and all(
        each.isfinite().all() for each in weights_of(store, kept).values()
    )
    monkeypatch.undo()
    assert not train_checkpoint(job)[1]


def test_a_rate_that_is_far_too_high_stops_training(store, dataset, backbone):
    with pytest.raises(loop.Diverged, match="Lower --learning-rate"):
        train_checkpoint(
            job_for(store, dataset, tiny("two-stage", backbone), recipe="paper", learning_rate=1e12)
        )


@pytest.mark.parametrize(("start", "harmed"), [(0.25, False), (0.75, True)])
def test_the_summary_says_when_training_did_harm(job, store, monkeypatch, start, harmed):
    scores = iter([start, 0.5, 0.4])
    monkeypatch.setattr(
        loop, "score_queries", lambda *_: pd.DataFrame({"map@r": [next(scores)], "recall@1": 1.0})
    )
    text = summary(store, train_checkpoint(job)[0])
    assert f"Before training, MAP@R was {100 * start}." in text and ("did harm" in text) == harmed


def test_two_processes_train_the_same_model_as_one(store, dataset, backbone, tmp_path, monkeypatch):
    # SGD, as Adam would hide a gradient of the wrong size. A batch of 9 splits unevenly.
    job = job_for(
        store, dataset, tiny("two-stage", backbone), recipe="paper", batch_size=9, validation=0, epochs=1
    )
    other = elsewhere(job, tmp_path)
    alone, shared = train_checkpoint(other)[0], train_checkpoint(replace(job, processes=2))[0]
    assert shared.facts["processes"] == 2
    pd.testing.assert_frame_equal(
        table(store, shared, checkpoints.LOSSES), table(other.store, alone, checkpoints.LOSSES), rtol=1e-3
    )
    torch.testing.assert_close(weights_of(store, shared), weights_of(other.store, alone), atol=1e-4, rtol=0)


@pytest.mark.slow
def test_two_processes_resume(job, tmp_path, monkeypatch):
    job = replace(job, processes=2)
    interrupt(job, monkeypatch, 4)
    assert train_checkpoint(job)[0].digests == train_checkpoint(elsewhere(job, tmp_path))[0].digests


def test_a_cut_off_photo_is_left_out_and_counted(store, dataset, backbone):
    path = dataset / "train/class0/0.png"
    path.write_bytes(path.read_bytes()[:500])
    checkpoint, _ = train_checkpoint(job_for(store, dataset, tiny("crl", backbone), epochs=1))
    assert checkpoint.facts["unreadable_photos"] == 1
    assert len(table(store, checkpoint, checkpoints.PHOTOS)) == 35


@pytest.mark.parametrize("precision", ["bf16", "fp16"])
@pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=pytest.mark.cuda)])
def test_mixed_precision_stays_close_to_fp32(store, dataset, backbone, device, precision):
    method = tiny("two-stage", backbone, ",locate=false")
    jobs = [job_for(store, dataset, method, each, device=device, epochs=1) for each in ("fp32", precision)]
    full, mixed = (table(store, train_checkpoint(each)[0], checkpoints.LOSSES).raw.mean() for each in jobs)
    assert mixed != full and mixed == pytest.approx(full, abs=0.1)


@pytest.mark.cuda
def test_two_gpus_train_the_same_model_as_one(job, tmp_path):
    if torch.cuda.device_count() < 2:
        pytest.skip("needs two GPUs")
    jobs = replace(job, device="cuda", processes=2), replace(elsewhere(job, tmp_path), device="cuda")
    shared, alone = (table(each.store, train_checkpoint(each)[0], checkpoints.LOSSES) for each in jobs)
    pd.testing.assert_frame_equal(shared, alone, rtol=0.05, atol=0.01)
