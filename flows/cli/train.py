"""`fgir train` and `fgir reproduce`."""

from typing import Annotated

import typer

from flows.cli.options import (
    DatasetArgument,
    DeviceOption,
    PrecisionOption,
    ProtocolOption,
    SourceOption,
    StoreOption,
)
from flows.cli.running import flow_session

EpochsOption = Annotated[int | None, typer.Option(help="Default: the recipe's.")]
RecipeOption = Annotated[
    str | None, typer.Option(help="For the ResNet methods: adamw (the default) or paper.")
]
BatchSizeOption = Annotated[int | None, typer.Option(help="Over all processes. Default: the recipe's.")]
RateOption = Annotated[
    float | None, typer.Option(help="The backbone's; the other rates keep their ratio to it.")
]
ValidationOption = Annotated[
    float | None,
    typer.Option(metavar="SHARE", help="Of the training classes, to choose the epoch. Default: 0.1."),
]
SeedOption = Annotated[int | None, typer.Option(help="Default: 0.")]
ProcessesOption = Annotated[int | None, typer.Option(help="One for each GPU to train on. Default: 1.")]


def train(
    dataset: DatasetArgument,
    method: Annotated[
        str, typer.Option("-m", "--method", help="Such as two-stage:size=224, or proxy-anchor.")
    ],
    name: Annotated[
        str | None, typer.Option(help="For checkpoint=NAME. Default: dataset and method.")
    ] = None,
    store: StoreOption = None,
    protocol: ProtocolOption = None,
    source: SourceOption = None,
    epochs: EpochsOption = None,
    recipe: RecipeOption = None,
    batch_size: BatchSizeOption = None,
    learning_rate: RateOption = None,
    validation: ValidationOption = None,
    seed: SeedOption = None,
    device: DeviceOption = None,
    precision: PrecisionOption = None,
    processes: ProcessesOption = None,
) -> None:
    """Train a method on a dataset's training photos, and store a checkpoint."""
    given = dict(locals())
    from flows.settings import checked
    from flows.train_settings import TrainSettings

    settings = checked(TrainSettings, given)

    def check() -> None:
        from fgir.datasets.prepare import locate_dataset
        from fgir.hardware import resolve_device
        from fgir.methods.spec import parse_spec
        from fgir.training.job import trainable_method

        locate_dataset(settings.dataset, settings.source, settings.protocol)
        settings.options().resolve(trainable_method(parse_spec(settings.method)).recipes)
        resolve_device(settings.device)

    with flow_session(check):
        from flows.train import train as flow

        trained = flow(settings)
    checkpoint = trained.checkpoint
    typer.echo(f"Checkpoint {trained.name}@{checkpoint.id}. {trained.summary}")
    typer.echo(f"Report: {trained.report}")
    typer.echo(f"To score it: fgir evaluate DATASET -m {checkpoint.method}:checkpoint={trained.name}")


def reproduce(
    paper: Annotated[str, typer.Argument(metavar="sgem|two-stage")],
    datasets: Annotated[
        list[str] | None, typer.Argument(metavar="[DATASET]...", help="Default: cub200 and cars196.")
    ] = None,
    store: StoreOption = None,
    protocol: ProtocolOption = None,
    source: SourceOption = None,
    backbone: Annotated[str | None, typer.Option(help="A smaller one, such as resnet18.tv_in1k.")] = None,
    size: Annotated[int | None, typer.Option(metavar="PIXELS", help="Default: the paper's.")] = None,
    experiments: Annotated[
        list[str] | None,
        typer.Option(
            "--experiment", help="Only ablation, comparison, theta, size or localisation. Repeatable."
        ),
    ] = None,
    dims: Annotated[
        list[int] | None, typer.Option("--dim", help="Also train with this size of a branch. Repeatable.")
    ] = None,
    epochs: EpochsOption = None,
    recipe: RecipeOption = None,
    batch_size: BatchSizeOption = None,
    learning_rate: RateOption = None,
    validation: ValidationOption = None,
    seed: SeedOption = None,
    device: DeviceOption = None,
    precision: PrecisionOption = None,
    processes: ProcessesOption = None,
) -> None:
    """Run a paper's experiments, and set our figures beside the published ones."""
    given = dict(locals())
    from flows.settings import checked
    from flows.train_settings import ReproduceSettings

    settings = checked(ReproduceSettings, given)

    def check() -> None:
        from fgir.datasets.prepare import locate_dataset
        from fgir.methods.build import build_method
        from fgir.reproduction.scale import Scale

        for dataset in settings.datasets:
            locate_dataset(dataset, settings.source, settings.protocol)
        for dim in (None, *settings.dims):
            build_method(Scale(settings.backbone, settings.size).spec(settings.paper, dim=dim))

    with flow_session(check):
        from rich.console import Console
        from rich.markdown import Markdown

        from fgir.store import files
        from flows.reproduce import reproduce as flow

        reproductions = flow(settings)
    for each in reproductions:
        Console().print(Markdown(files.read_bytes(each.tables).decode()))
        typer.echo(f"\nCharts and pictures: {each.page}")
