import numpy as np
import pytest
import torch

from fgir.errors import InputError
from fgir.scoring import candidates, tiles
from fgir.scoring.search import nearest
from tests.scoring.literal import clustered, exact_cosines, unit


@pytest.mark.parametrize("k", [1, 7, 60, 2000])
@pytest.mark.parametrize("noise", [0, 0.005, 1])
def test_equals_a_stable_sort(k, noise, small_tiles, cpu_kind, device):
    gallery = clustered(900, 16, 60, noise)[0]
    cosines = exact_cosines(gallery[:70], gallery)
    positions, scores = nearest(gallery[:70], gallery, k, device)
    np.testing.assert_array_equal(positions, np.argsort(-cosines, kind="stable")[:, :k])
    np.testing.assert_array_equal(scores, np.take_along_axis(cosines, positions, 1))


def test_equals_faiss_with_full_size_tiles_and_a_memory_map(tmp_path, device):
    faiss = pytest.importorskip("faiss")
    vectors = unit(clustered(4700, 24, 500, 1)[0]).astype(np.float32)
    np.save(tmp_path / "gallery.npy", vectors[100:])
    positions, scores = nearest(vectors[:100], np.load(tmp_path / "gallery.npy", mmap_mode="r"), 5, device)
    index = faiss.IndexFlatIP(24)
    index.add(vectors[100:])
    expected_scores, expected = index.search(vectors[:100], 5)
    np.testing.assert_array_equal(positions, expected)
    np.testing.assert_allclose(scores, expected_scores, atol=1e-6)


def test_a_gallery_too_large_to_hold_is_read_in_parts(monkeypatch):
    monkeypatch.setattr(candidates, "HELD_GALLERY", 1)
    monkeypatch.setattr(candidates, "BLOCK_SCORES", 10_000)
    gallery = clustered(2500, 1024, 60, 1)[0]
    positions, _ = nearest(gallery[2490:], gallery, 3, "cpu")
    np.testing.assert_array_equal(positions, np.argsort(-exact_cosines(gallery[2490:], gallery))[:, :3])


@pytest.mark.parametrize(
    ("queries", "k", "message"), [(np.ones((1, 2)), 1, "2 dimensions"), (np.ones((1, 3)), 0, "at least 1")]
)
def test_bad_requests_are_refused(queries, k, message):
    with pytest.raises(InputError, match=message):
        nearest(queries, np.eye(3), k)


def test_one_sweep_settles_a_gallery_of_many_tiles(small_tiles, cpu_kind, monkeypatch):
    sweeps, sweep = [], candidates.sweep
    monkeypatch.setattr(candidates, "sweep", lambda *args: sweeps.append(args[2]) or sweep(*args))
    monkeypatch.setattr(candidates, "whole_gallery", lambda *args: sweeps.extend(args[2]) or ())
    vectors = np.random.default_rng(0).normal(size=(100_000, 32))
    positions, _ = nearest(vectors[:4], vectors[4:], 60, "cpu")
    assert sweeps == [cpu_kind]
    np.testing.assert_array_equal(positions, np.argsort(-exact_cosines(vectors[:4], vectors[4:]))[:, :60])


@pytest.mark.parametrize(("shared", "dtype"), [(0, torch.bfloat16), (2, torch.float32)])
def test_bf16_is_passed_over_where_vectors_crowd_together(shared, dtype, monkeypatch):
    monkeypatch.setattr(tiles, "fastest_precision", lambda device: "bf16")
    sweeps, sweep = [], candidates.sweep
    monkeypatch.setattr(candidates, "sweep", lambda *args: sweeps.append(args) or sweep(*args))
    vectors = np.random.default_rng(0).normal(shared, size=(5000, 32))
    positions, _ = nearest(vectors, vectors, 5, "cpu")
    assert [args[2] for args in sweeps if len(args[0]) == len(vectors)] == [dtype]
    np.testing.assert_array_equal(positions[:50], np.argsort(-exact_cosines(vectors[:50], vectors))[:, :5])
