"""Which items a run asked about, as a board or a trend names them."""

from pydantic import BaseModel, Field

from evaluation.benchmarks.registry import benchmark_of
from evaluation.core.run import stored_manifest, stored_request
from evaluation.presentation.plain_words import counted
from storage.records import RunRow


class AskedAbout(BaseModel):
    dataset: str | None
    dataset_version: int | None
    items: int | None
    filter: dict[str, list[str]] = Field(description="That of the run's request.")

    @property
    def items_in_words(self) -> str:
        version = f"version {self.dataset_version}" if (self.dataset_version or 1) > 1 else ""
        size = counted(self.items, "item") if self.items else ""
        kept = (f"only {factor.replace('_', ' ')} {' or '.join(levels)}" for factor, levels in self.filter.items())
        return ", ".join(filter(None, (self.dataset or "No dataset", version, size, *kept)))


def asked_about(run: RunRow, *settings: str) -> AskedAbout:
    """The run's dataset counts only if one of these settings uses it."""
    manifest = stored_manifest(run)
    dataset = manifest.dataset if any(benchmark_of(manifest).settings[name].uses_dataset for name in settings) else None
    return AskedAbout(
        dataset=dataset and dataset.name,
        dataset_version=dataset and dataset.version,
        items=dataset and dataset.items,
        filter=stored_request(run).filter,
    )
