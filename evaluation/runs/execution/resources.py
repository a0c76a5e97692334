import asyncio
from dataclasses import dataclass, field
from pathlib import Path

from evaluation.datasets.catalogue import Datasets
from evaluation.runs.cache import SharedCalls
from evaluation.runs.execution.connections import Connections
from evaluation.runs.execution.meters import Meters
from evaluation.runs.models import Models
from evaluation.runs.spending.accounts import Accounts
from storage.database import Database


@dataclass(frozen=True)
class Resources:
    """What all executions share."""

    database: Database
    models: Models
    datasets: Datasets
    accounts: Accounts
    meters: Meters
    # For large files that have no name, and so leave nothing behind. TMPDIR may be memory.
    scratch: Path
    connections: Connections
    shared: SharedCalls = field(default_factory=SharedCalls)
    starting: asyncio.Lock = field(default_factory=asyncio.Lock)
