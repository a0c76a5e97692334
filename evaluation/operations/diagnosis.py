"""Whether a service would work with this configuration, on this machine. No model is called."""

import shutil
import tempfile
from collections.abc import AsyncIterator, Iterator
from contextlib import closing
from dataclasses import dataclass
from importlib.util import find_spec
from pathlib import Path
from typing import Literal

from evaluation.core.config import DEFAULT_PROVIDERS, Config
from evaluation.core.errors import ServiceError
from evaluation.datasets.catalogue import Datasets
from evaluation.datasets.dataset import summarise
from evaluation.evidence.attestation import key_id
from evaluation.evidence.signing_keys import load_signing_key
from evaluation.runs.hold import HELD
from providers.registry import build_provider
from storage.connection import check_file, is_restore_unconfirmed
from storage.database import FILE_NAME, Database
from storage.errors import FolderInUse, StorageError

_LITTLE_SPACE = 1_000_000_000


@dataclass(frozen=True)
class Check:
    """A `note` is about something that was not asked for, and a `problem` about something that was."""

    level: Literal["ok", "note", "problem"]
    subject: str
    detail: str


async def diagnose(config: Config, data_dir: Path, *, offline: bool) -> list[Check]:
    found = [*_data_folder(data_dir), _signing_key(config.signing_key)]
    for name, section in (DEFAULT_PROVIDERS | config.providers).items():
        provider = build_provider(name, section)
        if fault := provider.missing_setup():
            found.append(Check("problem" if name in config.providers else "note", f"provider {name}", fault))
        else:
            found.append(Check("ok", f"provider {name}", "Set up."))
        await provider.close()
    return [*found, *[check async for check in _datasets(config, offline)], *_devices(config)]


def _data_folder(data_dir: Path) -> Iterator[Check]:
    nearest = next(folder for folder in (data_dir.resolve(), *data_dir.resolve().parents) if folder.exists())
    try:
        with tempfile.TemporaryFile(dir=nearest):
            free = shutil.disk_usage(nearest).free
    except OSError as error:
        yield Check("problem", "data folder", f"Cannot write in {nearest}: {error.strerror}. Choose another.")
        return
    if free < _LITTLE_SPACE:
        yield Check("problem", "data folder", f"{data_dir} has only {free / 1e6:,.0f} MB free. Make room.")
    else:
        yield Check("ok", "data folder", f"{data_dir} has {free / 1e9:,.0f} GB free.")
    try:
        found = check_file(data_dir / FILE_NAME)
        yield Check("ok", "database", "This release can open it." if found else "The first start will make it.")
        if found and is_restore_unconfirmed(data_dir / FILE_NAME):
            yield Check("note", "restore", f"{HELD} With --dry-run, that shows what the ledger may lack.")
    except FolderInUse:
        yield Check("note", "database", "A running service has it open.")
    except StorageError as error:
        yield Check("problem", "database", str(error))


def _signing_key(file: Path | None) -> Check:
    if file is None:
        return Check("note", "signing key", "No signing_key is configured, so bundles are not signed.")
    try:
        return Check(
            "ok", "signing key", f"Bundles are signed with the key {key_id(load_signing_key(file).public_key())}."
        )
    except ServiceError as refusal:
        return Check("problem", "signing key", str(refusal))


async def _datasets(config: Config, offline: bool) -> AsyncIterator[Check]:
    with tempfile.TemporaryDirectory() as scratch, closing(Database(None)) as database:
        # With no projects, the default one has every dataset.
        datasets = Datasets(config.model_copy(update={"projects": {}}), Path(scratch), database)
        for name, entry in (await datasets.entries("default")).items():
            subject, asked_for = f"dataset {name}", name in config.datasets
            if offline and entry.source.startswith(("hub:", "download")):
                yield Check("note", subject, "It is fetched from the network, and was not looked up.")
                continue
            try:
                summary = summarise(await datasets.open_as_it_looks("default", name))
            except ServiceError as refusal:
                yield Check("problem" if asked_for else "note", subject, str(refusal))
                continue
            if summary.problems:
                yield Check("problem", subject, f"{len(summary.problems):,} faults, such as {summary.problems[0]}")
            else:
                yield Check("ok", subject, " ".join([f"{summary.counts.usable:,} usable items.", *summary.warnings]))


def _devices(config: Config) -> Iterator[Check]:
    if not find_spec("torch"):
        yield Check("note", "devices", "torch is not installed, so only hosted models can be audited.")
        return
    try:
        import torch
    except Exception as error:  # a broken installation fails in many ways
        yield Check("problem", "devices", f"torch does not import ({error}). Install it again.")
        return
    gpus = {f"cuda:{number}": torch.cuda.get_device_name(number) for number in range(torch.cuda.device_count())}
    present = ["cpu", *gpus, *["mps"] * torch.backends.mps.is_available()]
    listed = ", ".join(f"{name} ({gpus[name]})" if name in gpus else name for name in present)
    yield Check("ok", "devices", f"torch {torch.__version__} has {listed}.")
    for name, section in config.providers.items():
        if not section.ray_address and section.device not in ("auto", *present, *["cuda"] * bool(gpus)):
            yield Check("problem", f"provider {name}", f"Its device {section.device} is not here. Choose another.")
