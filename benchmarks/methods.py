"""Make the table in docs/choosing-a-method.md, through the real flows.

    python -m benchmarks.methods [DATA] [--store URI] [--only cub12 cub100-half grocery speed]

DATA, or else FGIR_TEST_DATA, is the folder with the three datasets. Only the columns asked for are rewritten, so
`--only speed` times the methods again, which takes a few minutes, without scoring them again.
"""

import argparse
import json
import os
import re
import shutil
import tempfile
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
import torch

from fgir.comparison.differences import means
from fgir.methods.localisation import intersection_over_union
from fgir.reproduction.localisation import FOUND, true_boxes
from fgir.store.checkpoints import checkpoint_names
from fgir.store.manifests import load_manifest
from fgir.store.readers import read_results
from fgir.store.root import Store, open_store
from fgir.store.shards import read_looks
from flows.cli.running import flow_session

PAGE = Path(__file__).parents[1] / "docs" / "choosing-a-method.md"
TABLE = re.compile(r"^\| Method \|.*?\|\n(?!\|)", re.MULTILINE | re.DOTALL)
HALF = "cub100-half"
"""Every second photo of cub100-small."""
PROTOCOLS = {"cub12": "class-disjoint", HALF: None, "grocery": None}
METRICS = {"recall@1": "R@1", "map@r": "MAP@R"}
SPEED, SIZE = "Photos/s", "Bytes"
UNCROPPED = ("cub12", "grocery")


class Row(NamedTuple):
    method: str
    datasets: tuple[str, ...] = tuple(PROTOCOLS)
    """The slowest methods skip the largest dataset."""
    timed_as: str | None = None
    """The method whose forward pass this one shares."""


SECTIONS = {
    "No training": [
        Row("sgem", UNCROPPED),
        Row("two-stage-frozen", UNCROPPED),
        Row("dinov2-small"),
        Row("dinov2-small:size=336", UNCROPPED),
        Row("dinov2-small:size=448", UNCROPPED),
        Row("focus-fast"),
        Row("focus"),
    ],
    "Trained on the training split": [
        Row("two-stage:checkpoint=birds", (HALF,)),
        Row("focus:checkpoint=NAME", timed_as="focus"),
    ],
    "Post-processed": [
        Row(f"focus:{setting}", timed_as="focus")
        for setting in (
            "qe=10",
            "whiten=128",
            "pca=128",
            "quantise=float16",
            "quantise=int8",
            "quantise=binary",
        )
    ],
}
ROWS = [row for rows in SECTIONS.values() for row in rows]


def run(dataset: Path, methods: list[str], store: Store, protocol: str | None = None) -> str:
    from flows.evaluate import evaluate
    from flows.settings import EvaluateSettings

    settings = EvaluateSettings(dataset=dataset, methods=methods, store=store.root, protocol=protocol)
    return evaluate(settings).runs[0].run_id


def train_for(dataset: Path, data: Path, store: Store) -> str:
    """Make the checkpoints that the rows name, and return the name of focus's."""
    from flows.train import train
    from flows.train_settings import TrainSettings

    if dataset.name == HALF and "birds" not in checkpoint_names(store):
        birds = {"dataset": data / "cub100-small", "method": "two-stage:size=224", "epochs": 3}
        train(TrainSettings(**birds, name="birds", store=store.root))
    protocol = PROTOCOLS[dataset.name]
    return train(TrainSettings(dataset=dataset, method="focus", protocol=protocol, store=store.root)).name


def sample(source: Path, step: int, target: Path) -> Path:
    """A copy of every `step`th photo, in the same folders."""
    for path in sorted(source.rglob("*.jpg"))[::step]:
        (copy := target / path.relative_to(source)).parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(path, copy)
    return target


def scores(part: str, data: Path, store: Store, scratch: Path) -> pd.DataFrame:
    dataset = sample(data / "cub100-small", 2, scratch / HALF) if part == HALF else data / part
    name = train_for(dataset, data, store)
    rows = {row.method.replace("NAME", name): row.method for row in ROWS if dataset.name in row.datasets}
    run_id = run(dataset, list(rows), store, PROTOCOLS[dataset.name])
    metrics, runs = (
        read_results(store, table, [run_id]).set_index("method") for table in ("metrics", "runs")
    )
    cells = pd.DataFrame({SIZE: runs.bytes_per_vector.map("{:,}".format)})
    for metric, title in METRICS.items():
        values = 100 * metrics[metrics.metric == metric][["value", "ci_low", "ci_high"]]
        cells[f"{dataset.name} {title}"] = [None] * len(cells)
        for method, (value, low, high) in values.iterrows():
            cells.loc[method, f"{dataset.name} {title}"] = f"{value:.1f} ({low:.0f}–{high:.0f})"
    print_gains(store, run_id)
    if dataset.name == "cub12":
        print_boxes(store, runs.loc[["two-stage-frozen", "focus-fast", "focus"]])
    return cells.rename(index=rows)


def print_gains(store: Store, run_id: str) -> None:
    """Two scores' intervals overlap long after their paired difference is clear."""
    queries = read_results(store, "queries", [run_id]).set_index(["method", "image_id"]).sort_index()
    values = pd.DataFrame({"R@1": 1.0 * (queries.first_hit_rank == 1), "MAP@R": queries.ap_at_r})
    plain, classes = values.loc["dinov2-small"], pd.factorize(queries.label.loc["dinov2-small"])[0]
    for method in values.index.unique("method").drop("dinov2-small"):
        for metric, gain in means((values.loc[method] - plain).reset_index(drop=True), classes).items():
            margin, errors = gain.interval()[1] - gain.value, 1 - plain[metric].mean()
            print(
                f"{method:45} {metric:6} {100 * gain.value:+5.1f} ± {100 * margin:4.1f} points over dinov2-small, "
                f"{gain.value / errors:4.0%} of its errors"
            )


def print_boxes(store: Store, runs: pd.DataFrame) -> None:
    photos = load_manifest(store, runs.manifest.iloc[0])
    for method, vectors in runs.vectors.items():
        # Whitening has had focus embed the training classes too.
        for rows in [photos[photos.is_query], *([photos] if method == "focus" else [])]:
            boxes = read_looks(store, json.loads(vectors)["parts"][0]["embedding_set"], rows.key).box
            overlaps = intersection_over_union(torch.tensor(np.stack(boxes)), torch.tensor(true_boxes(rows)))
            found = (overlaps >= FOUND).double().mean()
            print(f"{method}: IoU ≥ {FOUND} on {found:.1%} of {len(rows)} photos, mean {overlaps.mean():.2f}")


def speeds(data: Path, trained: Store, scratch: Path) -> pd.DataFrame:
    """A store keeps the speed at which its vectors were made, so this takes an empty one."""
    methods = [row.method for row in ROWS if not row.timed_as]
    store = open_store(scratch / "store", create=True)
    if "birds" in checkpoint_names(trained):
        for name in ("checkpoints", "checkpoint-names"):
            shutil.copytree(trained.uri(name), store.uri(name))
    else:
        methods.remove("two-stage:checkpoint=birds")
    photos = sample(data / "cub12" / "images", 7, scratch / "timed")
    runs = read_results(store, "runs", [run(photos, methods, store)]).set_index("method")
    print(
        f"Timed on {runs.device.iloc[0]} in {runs.precision.iloc[0]}, with {torch.get_num_threads()} threads"
    )
    timed = {row.method: runs.photos_per_second.get(row.timed_as or row.method) for row in ROWS}
    return pd.Series(timed, name=SPEED).dropna().map("{:.1f}".format).to_frame()


def rewrite_table(cells: pd.DataFrame) -> str:
    """Put these cells into the page's table, and keep the others."""
    page = PAGE.read_text(encoding="utf-8")
    header, _, *lines = (line.strip("| ").split(" | ") for line in TABLE.findall(page)[0].splitlines())
    lines = [line for line in lines if len(line) > 1]  # A section's title has no cells.
    old = pd.DataFrame([line[1:] for line in lines], [line[0].strip("`") for line in lines], header[1:])
    columns = [*(f"{dataset} {title}" for dataset in PROTOCOLS for title in METRICS.values()), SPEED, SIZE]
    table = cells.combine_first(old).reindex([row.method for row in ROWS], columns=columns)
    table = table.astype(object).fillna("–")
    made = [["Method", *columns], ["---", *["---:"] * len(columns)]]
    for section, rows in SECTIONS.items():
        made += [[f"**{section}**"], *([f"`{row.method}`", *table.loc[row.method]] for row in rows)]
    text = "".join(f"| {' | '.join(line)} |\n" for line in made)
    PAGE.write_text(TABLE.sub(lambda _: text, page, count=1), encoding="utf-8")
    return text


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("data", nargs="?", type=Path, default=os.environ.get("FGIR_TEST_DATA"))
    parser.add_argument("--store", default="fgir-store", help="A local store, whose vectors are reused.")
    parser.add_argument("--only", nargs="+", choices=[*PROTOCOLS, "speed"], default=[*PROTOCOLS, "speed"])
    arguments = parser.parse_args()
    if arguments.data is None:
        parser.error("Give the folder with the datasets, or set FGIR_TEST_DATA.")
    data, store = arguments.data.resolve(), open_store(arguments.store, create=True)
    with flow_session(), tempfile.TemporaryDirectory() as folder:
        for part in arguments.only:
            places = data, store, Path(folder)
            print(rewrite_table(speeds(*places) if part == "speed" else scores(part, *places)), flush=True)


if __name__ == "__main__":
    main()
