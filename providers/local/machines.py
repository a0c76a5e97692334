"""Where replicas run: in child processes on this machine, or in actors on a Ray cluster."""

import asyncio
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any
from uuid import uuid4

from providers.config import ProviderConfig
from providers.errors import CallFailed, Fault
from providers.local.child import Child, Lost
from providers.local.worker import Placement

_WORKER = "providers.local.worker:Worker"
_DRIVER = "providers.local.ray_driver:Driver"
_CONNECT_SECONDS = 60


@dataclass(frozen=True)
class Node:
    id: str
    address: str
    cpus: float
    gpus: int


@dataclass(frozen=True)
class Slot:
    """A place for one replica. On a cluster it has a node, and a share of it to reserve."""

    number: int
    node: Node | None = None
    cpus: float = field(default=0, compare=False)
    gpus: int = field(default=0, compare=False)

    @property
    def name(self) -> str:
        """Stored with each response. A node's address is not, as projects read them."""
        return f"{self.node.id[:8] if self.node else 'local'}/{self.number}"


class ThisMachine:
    def __init__(self, config: ProviderConfig) -> None:
        self._config = config

    async def slots(self, placement: Placement | None) -> list[Slot]:
        if placement is None or self._config.device.startswith("cuda:"):
            return [Slot(0)]
        gpus = placement.gpus if placement.options["device"] == "cuda" else 0
        return [Slot(number) for number in range(_replica_count(self._config, gpus))]

    async def start(self, slot: Slot) -> Child:
        return await Child.start(_WORKER)

    async def close(self) -> None:
        pass


class Cluster:
    """Ray is driven from a child process, because it ends its driver when the head is lost."""

    def __init__(self, config: ProviderConfig) -> None:
        self._config = config
        self._driver: Child | None = None
        self._connecting = asyncio.Lock()

    async def slots(self, placement: Placement | None) -> list[Slot]:
        """Gives those that exist now, or raises CallFailed if there are none."""
        address = self._config.ray_address
        try:
            async with self._connecting, asyncio.timeout(_CONNECT_SECONDS):
                if self._driver is None or not self._driver.alive:
                    self._driver = await Child.start(_DRIVER)
                nodes = await self._driver.call("nodes", address)
        except (Lost, TimeoutError) as error:
            await self.close()
            raise CallFailed(
                Fault.UNREACHABLE,
                f"Could not use the Ray cluster at {address} ({str(error) or 'it did not answer'}). Check ray_address, "
                f"and that the service's machine is a node: ray start --address={address} --num-cpus=0 --num-gpus=0",
            ) from error
        device = placement.options["device"] if placement else self._config.device
        if slots := cluster_slots(self._config, nodes, device):
            return slots
        lacking = "a GPU" if device == "cuda" else "a CPU"
        message = f"The Ray cluster at {address} has no node with {lacking}. Add one: ray start --address={address}"
        raise CallFailed(Fault.UNREACHABLE, message)

    async def start(self, slot: Slot) -> "_Actor":
        if self._driver is None:
            raise Lost("the connection to the Ray cluster is gone")
        return _Actor(self._driver, slot)

    async def close(self) -> None:
        if driver := self._driver:
            self._driver = None
            await driver.close()


class _Actor:
    def __init__(self, driver: Child, slot: Slot) -> None:
        self._driver = driver
        self._slot = slot
        self._name = uuid4().hex

    async def call(self, method: str, *arguments: Any) -> Any:
        return await self._driver.call("call", self._name, self._slot, method, arguments)

    async def close(self) -> None:
        with suppress(Lost, TimeoutError):
            async with asyncio.timeout(5):
                await self._driver.call("end", self._name)


Machines = ThisMachine | Cluster
# A replica is a Worker somewhere else. Starting or calling one may raise Lost.
Replica = Child | _Actor


def cluster_slots(config: ProviderConfig, nodes: list[Node], device: str) -> list[Slot]:
    on_gpus = device == "cuda" or (device == "auto" and any(node.gpus for node in nodes))
    slots = []
    # In order of address, so that the same node is asked for the placement after a restart.
    for node in sorted(nodes, key=lambda node: node.address):
        if on_gpus and node.gpus:
            gpus = node.gpus if config.device_map else 1
            slots += [Slot(number, node, gpus=gpus) for number in range(_replica_count(config, node.gpus))]
        elif not on_gpus and node.cpus >= 1:
            count = min(_replica_count(config, 0), int(node.cpus))
            slots += [Slot(number, node, cpus=node.cpus // count) for number in range(count)]
    return slots


def _replica_count(config: ProviderConfig, gpus: int) -> int:
    if gpus and not config.device_map:
        return min(gpus, config.replicas_per_machine or gpus)
    return config.replicas_per_machine or 1
