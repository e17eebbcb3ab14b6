"""The training flow, and the checkpoints that evaluation needs."""

from dataclasses import dataclass

from prefect import flow

from fgir.methods.spec import Spec, parse_spec
from fgir.store.checkpoints import REPORT, Checkpoint, checkpoint_names, default_name, set_name
from fgir.store.manifests import Manifest
from fgir.store.root import Store
from fgir.training.pinning import must_train, pinned
from fgir.training.recipe import Options
from fgir.training.report import summary
from flows.paths import refuse_relative_if_deployed
from flows.train_settings import TrainSettings
from tasks.dataset import prepare
from tasks.store import using_store
from tasks.train import fit


@dataclass(frozen=True)
class Trained:
    name: str
    checkpoint: Checkpoint
    report: str
    summary: str


@flow(name="train", persist_result=False)
def train(settings: TrainSettings) -> Trained:
    """Train a method on a dataset's training photos, and name the checkpoint."""
    spec = parse_spec(settings.method)
    refuse_relative_if_deployed(settings.paths())
    with using_store(settings.store) as store:
        manifest = prepare(store, settings.dataset, settings.source, settings.protocol)
        checkpoint = fit(
            store, manifest, spec, settings.options(), settings.device, settings.precision, settings.processes
        )
        name = settings.name or default_name(manifest.dataset, spec.name)
        set_name(store, name, checkpoint)
        return Trained(name, checkpoint, store.uri(checkpoint.path(REPORT)), summary(store, checkpoint))


def with_checkpoint(spec: Spec, manifest: Manifest, store: Store, device: str, precision: str) -> Spec:
    """The spec with the exact checkpoint that it will use, which is trained first if need be."""
    if not must_train(spec):
        return pinned(store, spec)
    checkpoint = fit(store, manifest, spec, Options(), device, precision)
    name = default_name(manifest.dataset, spec.name)
    if name not in checkpoint_names(store):  # Only `fgir train` moves a name that others may rely on.
        set_name(store, name, checkpoint)
    return spec.with_setting("checkpoint", f"{name}@{checkpoint.id}")
