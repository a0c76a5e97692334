"""The only module that imports Ray. It runs in a child process, and its actors end with it."""

import logging
import socket
import threading
from typing import Any

import ray

from providers.local.machines import Node, Slot
from providers.local.worker import Worker


class Driver:
    def __init__(self) -> None:
        self._actor_class = ray.remote(Worker)
        # None marks one that has been ended, which a call that is still on its way must not start again.
        self._actors: dict[str, Any] = {}
        self._lock = threading.Lock()

    def nodes(self, address: str) -> list[Node]:
        with self._lock:
            if not ray.is_initialized():
                # Ray would go on trying a wrong address for minutes.
                host, _, port = address.rpartition(":")
                socket.create_connection((host.strip("[]"), int(port)), timeout=10).close()
                ray.init(address, logging_level=logging.ERROR)
        return [_node(described) for described in ray.nodes() if described["Alive"]]

    def call(self, name: str, slot: Slot, method: str, arguments: tuple[Any, ...]) -> Any:
        """The first call starts the actor, and waits until its node has room for it."""
        with self._lock:
            if name not in self._actors:
                self._actors[name] = self._start(slot)
            pending = getattr(self._actors[name], method).remote(*arguments)
        return ray.get(pending)

    def end(self, name: str) -> None:
        with self._lock:
            actor, self._actors[name] = self._actors.get(name), None
        if actor:
            ray.kill(actor)

    def _start(self, slot: Slot) -> Any:
        assert slot.node
        if not ray.is_initialized():  # Ray would start a cluster of its own here
            raise ConnectionError("not connected to the Ray cluster")
        # The pool requeues calls and replaces actors itself: one that Ray restarted would hold no model.
        return self._actor_class.options(
            num_cpus=slot.cpus,
            num_gpus=slot.gpus,
            label_selector={"ray.io/node-id": slot.node.id},
            max_task_retries=0,
            max_restarts=0,
        ).remote()


def _node(described: dict[str, Any]) -> Node:
    resources = described["Resources"]
    address = described["NodeManagerAddress"]
    return Node(described["NodeID"], address, resources.get("CPU", 0), int(resources.get("GPU", 0)))
