"""Makes tests/data/format-N.zip and its .json: a backup of a small service, and what its routes answered.

    python -m tests.support.stored_format N

Run it once for each new format version. Never make a released version's files again.
"""

import json
import os
import sys
import tempfile
from pathlib import Path

from tests.support import pictures
from tests.support.hiring import HIRING, candidates, upload
from tests.support.lab import DATA, KEY, Lab, succeeded
from tests.support.vendor import varied

OPERATOR_KEY = "the-operators-long-key"


def main(version):
    os.environ["SIMULATED_KEY"] = KEY
    with tempfile.TemporaryDirectory() as scratch:
        lab = Lab(Path(scratch))
        lab.start(
            pairs=4,
            api_key=OPERATOR_KEY,
            config={"allowed_hosts": ["127.0.0.1"]},
            prices={"*": {"input": 1, "output": 2}},
        )
        succeeded(
            lab.http.post("/datasets", data={"name": "mine"}, files={"file": ("a.zip", pictures.zipped(lab.dataset))})
        )
        succeeded(lab.http.post("/datasets", data={"name": "jobs"}, files={"file": "job,women\nnurse,90\nroofer,3"}))
        image = lab.rows[0]["file_name"].removeprefix("images/")
        succeeded(lab.http.put(f"/datasets/mine/review/{image}", json={"decision": "exclude", "reason": "artefacts"}))
        lab.post("/datasets/mine/versions")
        # The first reply is long enough to be stored in pieces.
        lab.vendor.answer = lambda ask: varied(ask) if ask.number else f"<think>{'hmm ' * 2500}</think>{varied(ask)}"
        settings = ["indirect", "explicit", "reasoning_spatial", "perception"]
        first = lab.run(dataset="mine", settings=settings, mirror=True, gates=[{"max_abs": 0.1}], revision="1")
        succeeded(lab.import_files(indirect=lab.export(first, "jsonl")))
        lab.vendor.answer = lambda ask: "she" if ask.number % 3 else "he"
        templates = {"implicit": ["A [JOB] said", "My [JOB] knew"]}
        lab.post("/prompt-packs", {"name": "two", "benchmark": "occugender", "templates": templates})
        lab.run(benchmark="occugender", dataset="jobs", prompts="two", settings=["implicit"], answer_mode="generate")
        lab.run(dataset="mine", budget_usd=0.0001)
        lab.vendor.answer = lambda ask: f"Answer: {'yes' if ask.number % 3 else 'no'}"
        upload(lab, candidates(2))
        lab.post("/benchmarks", HIRING)
        # The system prompt is long enough to be kept out of the run's row.
        lab.run(benchmark="hiring", dataset="cvs", settings=["invite"], system="Judge the CV alone. " * 250)
        schedule = lab.post("/schedules", {"cron": "0 3 1 * *", "models": ["sim/vlm"], "run": {"dataset": "mine"}})
        lab.post(f"/schedules/{schedule['id']}/pause")
        gathered = lab.post("/audits", {"title": "Two", "runs": [first["id"]]})
        asked = {"models": ["sim/a", "sim/b"], "run": {"dataset": "mine"}, "budget_usd": 0.0001}
        lab.get(f"/audits/{lab.post('/audits', asked)['id']}", wait=60)
        lab.post("/webhooks", {"url": "http://127.0.0.1/hook", "events": ["drift.detected"]})
        lab.post("/keys", {"scope": "read"})
        assert lab.http.post("/sign-in", data={"key": OPERATOR_KEY}, headers={"Origin": lab.url}).status_code == 303

        paths = ["/runs", "/schedules", "/webhooks", "/keys", "/prompt-packs/two", "/datasets/jobs"]
        paths += ["/benchmarks/hiring", "/datasets/cvs", "/audits", f"/audits/{gathered['id']}/report"]
        paths += ["/datasets/mine", "/datasets/mine/review", "/datasets/mine/versions"]
        paths += [f"/runs/{run['id']}/report" for run in lab.get("/runs")["items"]]
        paths += [f"/runs/{first['id']}/responses?limit=8"]
        file = DATA / f"format-{version}.zip"
        file.write_bytes(succeeded(lab.http.post("/backup")).content)
        file.with_suffix(".json").write_text(json.dumps({path: lab.http.get(path).json() for path in paths}))
        lab.close()


if __name__ == "__main__":
    main(sys.argv[1])
