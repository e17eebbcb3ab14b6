"""Time exact scoring beside its peers on synthetic vectors, and check that the answers agree.

    python -m benchmarks.scoring [products] [classes] [million] [unrelated] [crowded] [gpu] [--scale 0.1] [--no-peers]

Peers that are not installed are skipped. The exit status is 1 if an answer differs.
"""

import argparse
import tempfile
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np

from benchmarks import scoring_contenders as contenders
from benchmarks.peers import Result, processor, report, run_alone

TOLERANCE = 2e-4
"""Peers round in float32 as they go, which swaps a few neighbours whose scores all but tie."""
CAP_GB = 8


def write_vectors(path: Path, centres: np.ndarray, labels: np.ndarray, noise: float, seed: int) -> None:
    """Unit vectors around their class's centre. Noise varies by vector, so that some first hits lie deep."""
    random = np.random.default_rng(seed)
    vectors = np.lib.format.open_memmap(path, "w+", np.float32, (len(labels), centres.shape[1]))
    for start in range(0, len(labels), 4096):
        block = centres[labels[start : start + 4096]]
        block += (
            noise
            * random.lognormal(0, 0.35, (len(block), 1))
            * random.standard_normal(block.shape, np.float32)
        )
        vectors[start : start + len(block)] = block / np.linalg.norm(block, axis=1, keepdims=True)


def write_gallery(
    folder: Path, count: int, dimensions: int, classes: int, noise: float, shared: float = 0
) -> np.ndarray:
    """Every class has at least two vectors, and `shared` is added to every number. Returns the centres."""
    random = np.random.default_rng(0)
    centres = random.standard_normal((classes, dimensions), np.float32) + shared
    labels = np.concatenate([np.arange(2 * classes) // 2, random.integers(classes, size=count - 2 * classes)])
    random.shuffle(labels)
    np.save(folder / "labels.npy", labels)
    write_vectors(folder / "gallery.npy", centres, labels, noise, seed=1)
    return centres


def scoring_peers(folder: Path, sample: int, cap_gb: float = 0) -> list[Result]:
    run = partial(run_alone, cap_gb=cap_gb)
    return [
        run(
            "pytorch-metric-learning",
            contenders.pml_scoring,
            folder,
            needs=["pytorch_metric_learning", "faiss"],
        ),
        run("faiss flat", contenders.faiss_scoring, folder, sample, needs=["faiss"]),
        run("open-metric-learning", contenders.oml_scoring, folder, needs=["oml"]),
    ]


def products(folder: Path, options: argparse.Namespace, noise: float = 2.0, shared: float = 0) -> bool:
    """The size of Stanford Online Products' test set."""
    count, classes = round(60_502 * options.scale), round(11_316 * options.scale)
    write_gallery(folder, count, 512, classes, noise, shared)
    ours = run_alone("fgir", contenders.fgir_scoring, folder, count)
    peers = scoring_peers(folder, count) if options.peers else []
    title = f"Leave-one-out, {count:,} × 512 in {classes:,} classes, noise {noise:g}, shared part {shared:g}"
    return report(title, ours, peers, TOLERANCE)


def few_classes(folder: Path, options: argparse.Namespace) -> bool:
    """MAP@R reads a sixth of every ranking. faiss gets a share of the queries, which also keeps it under the cap."""
    count = round(120_000 * options.scale)
    sample = min(count, 2048)
    write_gallery(folder, count, 128, 6, noise=3.0)
    ours = run_alone("fgir", contenders.fgir_scoring, folder, sample, cap_gb=CAP_GB)
    peers = scoring_peers(folder, sample, CAP_GB) if options.peers else []
    return report(
        f"Leave-one-out, {count:,} × 128 in 6 classes, capped at {CAP_GB} GB", ours, peers, TOLERANCE
    )


def million(folder: Path, options: argparse.Namespace) -> bool:
    """A run on a quarter of the gallery shows whether memory grows with it."""
    n_queries, count = round(10_000 * options.scale), round(1_000_000 * options.scale)
    sample, beyond = min(n_queries, 4096), []
    for size in (count // 4, count):
        centres = write_gallery(folder, size, 512, size // 50, noise=2.0)
        write_vectors(folder / "queries.npy", centres, np.arange(n_queries) % len(centres), 2.0, seed=2)
        ours = run_alone("fgir", contenders.fgir_search, folder, sample)
        beyond.append(f"{ours.peak_gb - size * 512 * 4 / 1e9:.2f} GB at {size:,}")
    peers = (
        [run_alone("faiss flat", contenders.faiss_search, folder, sample, needs=["faiss"])]
        if options.peers
        else []
    )
    agreed = report(f"The 10 nearest of {n_queries:,} queries in {count:,} × 512", ours, peers, TOLERANCE)
    print(f"fgir's peak beyond the gallery itself: {', '.join(beyond)}")
    return agreed


def gpu(folder: Path, options: argparse.Namespace) -> bool:
    import torch

    if not torch.cuda.is_available():
        print("\nThe gpu case is skipped: there is no CUDA device.")
        return True
    count = round(60_502 * options.scale)
    write_gallery(folder, count, 512, round(11_316 * options.scale), noise=2.0)
    ours = run_alone("fgir", contenders.fgir_scoring, folder, count, "cuda")
    peers = [run_alone("blocked fp32 topk", contenders.blocked_topk, folder, "cuda")] if options.peers else []
    return report(f"Leave-one-out, {count:,} × 512 on {torch.cuda.get_device_name()}", ours, peers, TOLERANCE)


CASES: dict[str, Callable[[Path, argparse.Namespace], bool]] = {
    "products": products,
    "classes": few_classes,
    "million": million,
    "unrelated": partial(products, noise=100.0),  # An untrained model: every first hit needs a second sweep.
    "crowded": partial(products, shared=4.0),  # Cosines near 0.75, as between pooled activations.
    "gpu": gpu,
}


def main() -> int:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("cases", nargs="*", metavar="CASE", help="default: products classes million")
    parser.add_argument("--scale", type=float, default=1.0, help="multiply the number of vectors by this")
    parser.add_argument("--no-peers", dest="peers", action="store_false", help="time fgir alone")
    options = parser.parse_args()
    if not set(options.cases) <= set(CASES) or options.scale < 0.001:
        parser.error(f"choose cases from {', '.join(CASES)}, and a scale of at least 0.001")
    print(processor())
    agreed = True
    for case in options.cases or ["products", "classes", "million"]:
        with tempfile.TemporaryDirectory() as folder:
            agreed &= CASES[case](Path(folder), options)
    return 0 if agreed else 1


if __name__ == "__main__":
    raise SystemExit(main())
