"""Handing one batch to the vendor. No create is idempotent, so each step is on record before it is taken."""

from dataclasses import replace
from datetime import UTC, datetime

from evaluation.runs.execution.batches.collection import ticket_of
from evaluation.runs.execution.batches.spool import Spool
from evaluation.runs.execution.uninterrupted import uninterrupted
from evaluation.runs.spending.charges import payer_of
from providers.batches.base import may_have_worked
from providers.errors import CallFailed
from storage import batches
from storage.database import Database
from storage.records import BatchRow, Stage
from storage.rows import as_row


def batch_of(spool: Spool) -> BatchRow:
    run, target, manifest = spool.run.row, spool.run.target, spool.run.target.manifest
    return BatchRow(
        token=spool.token,
        run=run.number,
        **as_row(payer_of(run, target.role)),
        endpoint=run.request["endpoint"] if target.request.endpoint else None,
        needs_secrets=bool(manifest.model.callers_key or manifest.model.callers_headers),
        address=str(manifest.model.endpoint),
        answer_mode=manifest.answer_mode,
        calls=len(spool.calls),
        input_tokens=spool.input_tokens,
        stage=Stage.UPLOADING,
        sent_at=datetime.now(UTC),
    )


async def upload(database: Database, batch: BatchRow, spool: Spool) -> BatchRow:
    """Raises CallFailed, as `create` does. Wherever they break off, the run's watcher goes on from the record."""
    await uninterrupted(database.write_patiently(batches.add, batch, spool.calls))
    spool.file.seek(0)
    uploaded = await spool.api.upload(ticket_of(batch), spool.file, spool.size)
    return replace(batch, stage=Stage.CREATING, upload=uploaded, sent_at=datetime.now(UTC))


async def create(database: Database, batch: BatchRow, spool: Spool) -> None:
    assert spool.example
    await database.write_patiently(batches.save_progress, batch)
    spool.file.seek(0)
    try:
        vendor_id = await spool.api.create(ticket_of(batch), spool.example, spool.file, spool.size)
    except CallFailed as failed:
        if not may_have_worked(failed):
            await database.write_patiently(batches.save_progress, replace(batch, stage=Stage.UPLOADING))
        raise
    await database.write_patiently(batches.save_progress, replace(batch, stage=Stage.RUNNING, vendor_id=vendor_id))
