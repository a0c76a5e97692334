"""A real Ray cluster, which exists only inside a network namespace that has nothing but loopback.

Some of Ray's ports listen on every interface, and its head would ask cloud metadata hosts about its machine.
"""

import os
import secrets
import shutil
import socket
import subprocess
import sys
import tempfile
from contextlib import suppress
from pathlib import Path

import psutil

from tests.support.lab import eventually


def isolation():
    """The start of a command that runs in such a namespace, or None where none can be made."""
    if not (shutil.which("unshare") and shutil.which("ip")):
        return None
    for flags in (["--net"], ["--net", "--map-root-user"]):
        start = ["unshare", *flags, "sh", "-c", 'ip link set lo up && exec "$@"', "sh"]
        if subprocess.run([*start, "true"], capture_output=True).returncode == 0:
            return start
    return None


def end_tree(process):
    """By process id. `ray stop` goes by name, and would end other people's nodes."""
    with suppress(psutil.NoSuchProcess):
        for member in [process, *process.children(recursive=True)]:
            with suppress(psutil.NoSuchProcess):
                member.kill()


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as free:
        return free.getsockname()[1]


class Cluster:
    def __init__(self):
        up = [name for name, interface in psutil.net_if_stats().items() if interface.isup]
        assert up == ["lo"], "Ray must not start on a real network"
        # Ray's socket paths must be short.
        self._scratch = Path(tempfile.mkdtemp(prefix="ray", dir="/tmp"))
        (self._scratch / "ray_bootstrap_config.yaml").write_text("{}")
        os.environ.update(
            HOME=str(self._scratch),
            RAY_TMPDIR=str(self._scratch),
            RAY_AUTH_MODE="token",
            RAY_AUTH_TOKEN=secrets.token_hex(32),
            RAY_USAGE_STATS_ENABLED="0",
            RAY_enable_worker_prestart="0",
            # At Ray's usual 15, a replica gets so little time beside the other tests that it takes minutes to start.
            RAY_worker_niceness="0",
        )
        self._port = free_port()
        self.address = f"127.0.0.2:{self._port}"
        self.nodes = []

    def start_head(self):
        return self._start("--head", f"--port={self._port}", "--include-dashboard=false", "--num-cpus=0")

    def start_worker(self, folder):
        """A model named by a relative path is looked for in `folder`, which stands for the node's own disk."""
        return self._start(f"--address={self.address}", "--num-cpus=1", folder=folder)

    def close(self):
        for node in self.nodes:
            node.kill()
        shutil.rmtree(self._scratch, ignore_errors=True)

    def _start(self, *options, folder=None):
        address = f"127.0.0.{2 + len(self.nodes)}"
        self.nodes.append(Node(address, options, folder, self._scratch / f"{address}.log"))
        # Nodes that start together on one machine may pick the same names for their sockets.
        eventually(lambda: self.nodes[-1].started, 90)
        return self.nodes[-1]


class Node:
    def __init__(self, address, options, folder, log):
        self.address = address
        self._log = log
        command = [
            Path(sys.executable).with_name("ray"),
            "start",
            "--block",
            f"--node-ip-address={address}",
            "--num-gpus=0",
            "--object-store-memory=100000000",
            "--min-worker-port=0",
            "--max-worker-port=0",
            "--dashboard-agent-listen-port=0",
            "--include-log-monitor=false",
            "--disable-usage-stats",
            *options,
        ]
        with log.open("w") as output:
            environment = {**os.environ, "PYTHONUNBUFFERED": "1"}
            self._process = psutil.Popen(command, cwd=folder, stdout=output, stderr=output, env=environment)

    @property
    def started(self):
        assert self._process.poll() is None, self._log.read_text()
        return "Ray runtime started" in self._log.read_text()

    def replicas(self):
        found = []
        for process in self._process.children(recursive=True):
            with suppress(psutil.NoSuchProcess):
                found += [process] * "".join(process.cmdline()).startswith("ray::Worker")
        return found

    def kill(self):
        end_tree(self._process)
