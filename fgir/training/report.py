"""A checkpoint's page: its curves, and how it was made."""

import pandas as pd

from fgir.reporting.charts import Chart, Series
from fgir.reporting.page import Block, Grid, Section, Table, render_page
from fgir.store import checkpoints, files, parquet
from fgir.store.checkpoints import Checkpoint
from fgir.store.root import Store
from fgir.wording import count, metric_name, percent

MOST_POINTS = 60


def summary(store: Store, checkpoint: Checkpoint) -> str:
    """Which epoch was kept, and whether it beats the model that training started from."""
    facts = checkpoint.facts
    kept = (
        f"Kept epoch {facts['epoch']} of {facts['recipe']['epochs']}, fitted on {count(facts['photos'], 'photo')} "
        f"of {facts['classes']:,} classes."
    )
    if not facts["validation"]:
        return f"{kept} It is the last one, as no classes were held out to choose by."
    scores = " and ".join(
        f"{metric_name(name)} {percent(x)}" for name, x in sorted(facts["validation"].items())
    )
    start = _table(store, checkpoint, checkpoints.VALIDATION)["map@r"].iloc[0]
    advice = " So training did harm there: try a lower --learning-rate."
    return (
        f"{kept} It scores {scores} on {facts['validation_classes']:,} held-out training classes. "
        f"Before training, MAP@R was {percent(start)}." + advice * bool(facts["validation"]["map@r"] < start)
    )


def write_report(store: Store, checkpoint: Checkpoint) -> None:
    losses, validation = (_table(store, checkpoint, x) for x in (checkpoints.LOSSES, checkpoints.VALIDATION))
    charts = [_loss_chart(losses)] + [_validation_chart(validation, checkpoint)] * (len(validation) > 0)
    facts = {name: value for name, value in checkpoint.facts.items() if not isinstance(value, dict)}
    tables = {"Method": checkpoint.settings, "Recipe": checkpoint.facts["recipe"], "Data and device": facts}
    settings: list[Block] = [
        Table(pd.DataFrame({"Setting": list(values), "Value": list(map(str, values.values()))}), title=title)
        for title, values in tables.items()
    ]
    page = render_page(
        f"{checkpoint.method} on {checkpoint.facts['dataset']}",
        [Section("Curves", [Grid(charts)]), Section("Settings", settings)],
        f"Checkpoint {checkpoint.id}",
        [summary(store, checkpoint)],
    )
    files.write_bytes(store.uri(checkpoint.path(checkpoints.REPORT)), page)


def _table(store: Store, checkpoint: Checkpoint, file: str) -> pd.DataFrame:
    return parquet.decode(checkpoints.read_file(store, checkpoint, file)).to_pandas()


def _loss_chart(losses: pd.DataFrame) -> Chart:
    width = -(-len(losses) // MOST_POINTS)
    means = losses.drop(columns="epoch").groupby(losses.index // width).mean()
    series = [Series(term, means.step, means[term]) for term in means.columns.drop("step")]
    return Chart(
        "Loss", series, "Step", "Loss term", note=f"Each point is the mean of {count(width, 'step')}."
    )


def _validation_chart(validation: pd.DataFrame, checkpoint: Checkpoint) -> Chart:
    series = [
        Series(metric_name(x), validation.epoch, validation[x]) for x in validation.columns.drop("epoch")
    ]
    return Chart(
        "Held-out training classes",
        series,
        "Epoch",
        percent=True,
        marks=[(checkpoint.facts["epoch"], "kept")],
        note="These classes chose the epoch, and they are few, so their scores are higher than a test's.",
    )
