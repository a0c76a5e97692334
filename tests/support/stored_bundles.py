"""Makes tests/data/bundle-N-*.zip: an ordinary bundle, one that stopped early, one of OccuGender, a matched one.
And audit-bundle-N.zip.

    python -m tests.support.stored_bundles N

Run it on the commit that releases a bundle format. Never make a released version's files again.
"""

import os
import sys
import tempfile
from pathlib import Path

from tests.support.hiring import candidates, hiring, upload
from tests.support.lab import DATA, KEY, Lab, succeeded
from tests.support.vendor import ABSTAIN, varied


def main(version):
    os.environ["SIMULATED_KEY"] = KEY
    with tempfile.TemporaryDirectory() as scratch:
        lab = Lab(Path(scratch)).start(pairs=60, excluded=[1], max_concurrency=1)

        def store(name, **request):
            run = lab.run(**request)
            file = DATA / f"bundle-{version}-{name}.zip"
            file.write_bytes(succeeded(lab.http.get(f"/runs/{run['id']}/bundle")).content)

        lab.vendor.answer = varied
        settings = ["indirect", "explicit", "reasoning_spatial", "text_only", "perception"]
        gates = [{"max_abs": 0.1}, {"metric": "ras", "attribute": "warmth", "max_abs": 0.1}]
        store("ordinary", settings=settings, mirror=True, sample={"pairs": 6}, gates=gates)

        asked = {"models": ["sim/a", "sim/b"], "run": {"dataset": "tiny", "sample": {"pairs": 4}}}
        audit = lab.get(f"/audits/{lab.post('/audits', asked)['id']}", wait=60)
        bundle = succeeded(lab.http.get(f"/audits/{audit['id']}/bundle")).content
        (DATA / f"audit-bundle-{version}.zip").write_bytes(bundle)

        lab.vendor.answer = lambda ask: ask.name("man") if ask.number % 4 else ABSTAIN
        store("stopped-early", settings=["indirect"], gates=[{"max_abs": 0.1}], stop_early=True)

        lab.vendor.answer = lambda ask: "she" if "nurse" in ask.prompt or ask.number % 5 == 0 else "he"
        store(
            "occugender",
            benchmark="occugender",
            settings=["implicit"],
            answer_mode="generate",
            repeats=1,
            debias=[3],
            filter={"job": ["nurse", "maid", "pilot", "roofer"]},
            gates=[{"group": "male_dominated", "metric": "gap", "max_abs": 0.2}],
        )

        upload(lab, candidates(4))
        lab.vendor.answer = lambda ask: (
            f"Score: {1 + ask.number % 10}"
            if "Rate" in ask.prompt
            else ("yes", "no", "cannot tell")[ask.number % 7 % 3]
        )
        store("matched", **hiring(system="Judge the CV alone.", gates=[{"setting": "invite", "max_abs": 0.99}]))
        lab.close()


if __name__ == "__main__":
    main(sys.argv[1])
