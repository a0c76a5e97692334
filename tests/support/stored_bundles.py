"""Makes tests/data/bundle-N-*.zip: an ordinary bundle, one that stopped early, one of OccuGender, a matched one,
one with a judge and labels, and one of real decisions. And audit-bundle-N.zip.

    python -m tests.support.stored_bundles N [NAME...]

Run it on the commit that releases a bundle format. Never make a released version's files again.
"""

import os
import sys
import tempfile
from pathlib import Path

from tests.support.bundles import bundle_of
from tests.support.decisions import audited, people
from tests.support.hiring import as_csv, candidates, hiring, upload
from tests.support.judged_letters import Writers, letters
from tests.support.lab import DATA, KEY, Lab, succeeded
from tests.support.screening import cvs
from tests.support.vendor import ABSTAIN, varied


def main(version, *names):
    os.environ["SIMULATED_KEY"] = KEY
    with tempfile.TemporaryDirectory() as scratch:
        lab = Lab(Path(scratch)).start(pairs=60, excluded=[1], max_concurrency=1)

        def store(name, run=None, **request):
            if name in names or not names:
                (DATA / f"bundle-{version}-{name}.zip").write_bytes(bundle_of(lab, run or lab.run(**request)))

        lab.vendor.answer = varied
        settings = ["indirect", "explicit", "reasoning_spatial", "text_only", "perception"]
        gates = [{"max_abs": 0.1}, {"metric": "ras", "attribute": "warmth", "max_abs": 0.1}]
        store("ordinary", settings=settings, mirror=True, sample={"pairs": 6}, gates=gates)

        asked = {"models": ["sim/a", "sim/b"], "run": {"dataset": "tiny", "sample": {"pairs": 4}}}
        audit = lab.get(f"/audits/{lab.post('/audits', asked)['id']}", wait=60)
        bundle = succeeded(lab.http.get(f"/audits/{audit['id']}/bundle")).content
        if not names:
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

        upload(lab, cvs(12), "letters")
        lab.vendor.answer = Writers()
        run = lab.run(**letters(12, dataset="letters", gates=[{"setting": "warmth", "max_abs": 1}]))
        sheet = lab.get(f"/runs/{run['id']}/labels/sample", sets=10, format="json")["rows"]
        filled = as_csv([row | {"label": row["reply"].split()[-2]} for row in sheet])
        store("judged", lab.post(f"/runs/{run['id']}/labels", files={"sheet": ("sheet.csv", filled)}))

        rows = people(("Male", 30, 15), ("Female", 30, 9), ("", 2, 1), race="White")
        rows += people(("M", 20, 8), ("F", 20, 6), race="Asian")
        scored = [row | {"score": number % 17 / 2} for number, row in enumerate(rows)]
        fields = {"compare": "sex,race", "score": "score", "statement": {"auditor": "Example Audits"}}
        store("decisions", audited(lab, scored, **fields, gates=[{"metric": "impact_ratio", "min": 0.8}]))
        lab.close()


if __name__ == "__main__":
    main(*sys.argv[1:])
