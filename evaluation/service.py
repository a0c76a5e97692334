"""The parts of a running service, put together."""

from pathlib import Path

from evaluation.config import DEFAULT_PROVIDERS, Config
from evaluation.datasets.catalogue import Datasets
from evaluation.errors import InvalidInput
from evaluation.packs import Packs
from evaluation.runs.planning import Planner
from evaluation.runs.runner import Runner
from providers.registry import Providers
from storage.database import Database


class Service:
    def __init__(self, config: Config, data_dir: Path) -> None:
        self.data_dir = data_dir = data_dir.resolve()
        try:
            data_dir.mkdir(parents=True, exist_ok=True)
        except OSError as error:
            raise InvalidInput(
                f"Could not create the data folder {data_dir}: {error.strerror}. Choose another --data-dir."
            ) from error
        self.database = Database(data_dir / "occuaudit.duckdb", config.database_memory)
        self.providers = Providers(DEFAULT_PROVIDERS | config.providers)
        self.datasets = Datasets(config.datasets, data_dir / "datasets", self.database)
        self.packs = Packs(self.database, config.published_prompts, data_dir / "published-prompts")
        self.planner = Planner(self.providers, self.datasets, self.packs)
        self.runner = Runner(self.database, self.providers, self.datasets, self.planner)

    async def start(self) -> None:
        await self.runner.start()

    async def close(self) -> None:
        await self.runner.stop()
        await self.providers.close()
        self.database.close()
