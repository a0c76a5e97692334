"""What all the parts of one execution share."""

from dataclasses import dataclass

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
    target: Target
    images: ImageFeed
    budget: Budget
    meter: RunMeter

    @property
    def database(self) -> Database:
        return self.resources.database

    async def save_manifest(self) -> None:
        manifest = self.target.manifest.model_dump(mode="json")
        await self.database.write_patiently(runs.set_manifest, self.row.number, manifest)
