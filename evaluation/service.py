"""The parts of a running service, put together."""

import asyncio
from pathlib import Path

from evaluation.automation.audits.service import Audits
from evaluation.automation.delivery import keep_delivering
from evaluation.automation.disk_alerts import keep_alerting
from evaluation.automation.schedules import Schedules
from evaluation.benchmarks.catalogue import Benchmarks
from evaluation.benchmarks.packs import Packs
from evaluation.core.config import DEFAULT_PROVIDERS, Config
from evaluation.core.errors import InvalidInput
from evaluation.datasets.catalogue import Datasets
from evaluation.datasets.reviews import Reviews
from evaluation.evidence.signing_keys import load_signing_key
from evaluation.evidence.transfers import Transfers
from evaluation.operations.readability import Readability
from evaluation.operations.restores import Restores
from evaluation.operations.scratch import Scratch
from evaluation.reports.service import Reports
from evaluation.runs.execution.connections import Connections, raise_descriptor_limit
from evaluation.runs.execution.meters import Meters
from evaluation.runs.execution.resources import Resources
from evaluation.runs.labels.service import Sheets
from evaluation.runs.models import Models
from evaluation.runs.planning.material import Materials
from evaluation.runs.planning.planner import Planner
from evaluation.runs.runner import Runner
from evaluation.runs.sent_images import SentImages
from evaluation.runs.spending.accounts import Accounts
from providers.registry import Providers
from storage.database import FILE_NAME, Database
from storage.turns import FairThreads


class Service:
    def __init__(self, config: Config, data_dir: Path, *, unattended: bool = True) -> None:
        """A service that is started for one command is not `unattended`: it spends nothing on other work."""
        self._unattended = unattended
        signing_key = load_signing_key(config.signing_key) if config.signing_key else None
        self.data_dir = data_dir = data_dir.resolve()
        try:
            data_dir.mkdir(parents=True, exist_ok=True)
        except OSError as error:
            raise InvalidInput(
                f"Could not create the data folder {data_dir}: {error.strerror}. Choose another --data-dir."
            ) from error
        self.database = Database(data_dir / FILE_NAME, config.database_memory, Readability())
        self.scratch = Scratch(data_dir)
        self.providers = Providers(DEFAULT_PROVIDERS | config.providers)
        self.models = Models(config, self.providers)
        self.datasets = Datasets(config, data_dir / "datasets", self.database)
        self.reviews = Reviews(self.database)
        self.packs = Packs(self.database, config.published_prompts, data_dir / "published-prompts")
        self.benchmarks = Benchmarks(self.database)
        self.materials = Materials(self.benchmarks, self.packs, self.datasets, self.reviews)
        accounts = Accounts(self.database, config)
        self.planner = Planner(self.database, self.models, self.materials, accounts)
        self.meters = Meters()
        connections = Connections(raise_descriptor_limit())
        resources = Resources(self.database, self.models, self.datasets, accounts, self.meters, data_dir, connections)
        self.runner = Runner(resources, self.planner)
        self.audits = Audits(self.database, self.planner, self.runner, accounts)
        self.reports = Reports(self.database)
        self.sheets = Sheets(self.database, self.runner)
        self.sent_images = SentImages(self.database, self.datasets)
        self.transfers = Transfers(self.database, self.packs, self.runner, signing_key)
        self.schedules = Schedules(self.database, self.audits, self.runner)
        self.restores = Restores(self.database, self.runner, config, unattended=unattended)
        self.config = config
        self._loops: list[asyncio.Task[None]] = []

    async def start(self) -> None:
        # What `asyncio.to_thread` uses: downloads, uploads, pages and looking up hosts.
        asyncio.get_running_loop().set_default_executor(FairThreads("work", 32, each=8))
        await self.datasets.uploads.sweep()
        await asyncio.to_thread(self.scratch.sweep)
        await self.runner.start(carry_on=self._unattended)
        # Without the operator's allow-list, one command's service would only use up the deliveries' attempts.
        if self._unattended or self.config.allowed_hosts:
            self._loops.append(asyncio.create_task(keep_delivering(self.database, self.config)))
            self._loops.append(asyncio.create_task(keep_alerting(self.database, self.runner, self.config)))
        if self._unattended:
            self._loops.append(asyncio.create_task(self.schedules.keep_firing()))
            self._loops.append(asyncio.create_task(self.reports.summaries.keep_up()))

    async def close(self) -> None:
        for loop in self._loops:
            loop.cancel()
        await asyncio.gather(*self._loops, return_exceptions=True)
        await self.runner.stop()
        await self.providers.close()
        self.database.close()
