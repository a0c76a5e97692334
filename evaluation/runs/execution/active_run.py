"""What all the parts of one execution share, while it asks one role."""

from dataclasses import dataclass

from evaluation.core.manifest import Manifest
from evaluation.runs.execution.image_feed import ImageFeed
from evaluation.runs.execution.meters import RunMeter
from evaluation.runs.execution.resources import Resources
from evaluation.runs.spending.budget import Budget
from evaluation.runs.target import Target
from storage import runs
from storage.database import Database
from storage.records import RunRow


@dataclass(frozen=True)
class ActiveRun:
    resources: Resources
    # The row is as it was when the execution began, so its totals are out of date.
    row: RunRow
    # The whole run's. The target's is only a view of it, where a judge or a reader is asked.
    manifest: Manifest
    target: Target
    images: ImageFeed
    budget: Budget
    meter: RunMeter

    @property
    def database(self) -> Database:
        return self.resources.database

    async def save_manifest(self) -> None:
        manifest = self.manifest.model_dump(mode="json")
        await self.database.write_patiently(runs.set_manifest, self.row.number, manifest)
