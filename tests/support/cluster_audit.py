"""Audits on a Ray cluster that grows and breaks. Run inside a namespace, it writes what it saw to seen.json."""

import json
import logging
import os
import sys
import time
from logging.handlers import BufferingHandler
from pathlib import Path

from tests.support.cluster import Cluster, free_port
from tests.support.lab import Lab, eventually

PAIRS = 20
REQUEST = {"model": "ray/./model", "cache": "refresh", "settings": ["indirect"], "mirror": True}


def audit(lab, cluster, folder):
    log, seen = BufferingHandler(1000), {}
    logging.getLogger("providers.local").handlers = [log, logging.StreamHandler()]

    def result(run):
        run = lab.wait(run)
        return {"run": run, "report": lab.report(run), "responses": lab.responses(run)}

    def answered(run):
        return lab.get(f"/runs/{run['id']}")["progress"]["answered"]

    def replicas_in(run):
        time.sleep(1)  # an export is too costly to ask for without a pause
        return {json.loads(line)["request_id"] for line in lab.export(run, "jsonl").splitlines()}

    cluster.start_head()
    first = cluster.start_worker(folder)
    # With one attempt for each call, only the pool's own requeueing can save one.
    common = {"kind": "transformers", "max_attempts": 1, "requests_per_minute": 600}
    providers = {
        "ray": {**common, "ray_address": cluster.address},
        "nowhere": {**common, "ray_address": f"127.0.0.2:{free_port()}"},
    }
    lab.start(PAIRS, config={"providers": providers})
    seen["wrong address"] = lab.refusal(model="nowhere/./model")["detail"]
    seen["undisturbed"] = result(lab.submit(**REQUEST))

    # The only actor dies, and its node lives on.
    run = lab.submit(**REQUEST)
    eventually(lambda: answered(run) >= 5)
    [actor] = first.replicas()
    actor.kill()
    seen["answered when the actor died"] = answered(run)
    seen["replaced"] = result(run)
    log.flush()

    # This run is far too long to end before two more nodes have joined. One of them has other weights.
    long_run = lab.submit(**REQUEST | {"generation": {"max_tokens": 1, "temperature": 1}, "repeats": 100})
    second, impostor = cluster.start_worker(folder), cluster.start_worker(folder / "impostor")
    eventually(lambda: any(impostor.address in record.getMessage() for record in log.buffer), 120)
    eventually(lambda: len(replicas_in(long_run)) > 1, 120)
    lab.post(f"/runs/{long_run['id']}/cancel")
    seen["joined"] = sorted(replicas_in(lab.wait(long_run)))
    seen["refusals"] = [record.getMessage() for record in log.buffer]

    # A frozen replica takes calls and answers none, so some are certain to be on the node when it dies.
    [replica] = second.replicas()
    run = lab.submit(**REQUEST)
    eventually(lambda: answered(run) >= 2 * PAIRS)
    replica.suspend()
    frozen_at = answered(run)
    eventually(lambda: answered(run) >= frozen_at + 5)
    seen["answered at the kill"] = answered(run)
    second.kill()
    seen["disturbed"] = result(run)
    seen["losses"] = [record.getMessage() for record in log.buffer[len(seen["refusals"]) :]]

    seen["imported"] = [name for name in ("torch", "ray") if name in sys.modules]
    return seen


def main(folder):
    os.chdir(folder)
    cluster, lab = Cluster(), Lab(folder)
    try:
        (folder / "seen.json").write_text(json.dumps(audit(lab, cluster, folder)))
    finally:
        lab.close()
        cluster.close()


if __name__ == "__main__":
    main(Path(sys.argv[1]))
