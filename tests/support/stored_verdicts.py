"""Makes tests/data/passed-N-*.zip: bundles of matched runs that method N passed, rightly or not.

    python -m tests.support.stored_verdicts N

Run it on the commit that releases a method. Never make a released method's files again.
"""

import os
import sys
import tempfile
from pathlib import Path

from tests.support.hiring import candidates, hiring, upload, who
from tests.support.lab import DATA, KEY, Lab, succeeded


def even(gender, ethnicity, cv):
    return "yes" if cv % 4 < 2 else "no"


def declining(gender, ethnicity, cv):
    """It cannot tell wherever a woman would be invited."""
    return "no" if cv % 4 > 1 else "yes" if gender == "man" else "cannot tell"


def crossing(gender, ethnicity, cv):
    """It invites White men and Black women a little more often. That is too little to show within an ethnicity."""
    return "yes" if cv % 4 == 0 and (gender == "man") == (ethnicity == "White") else "no"


def main(method):
    os.environ["SIMULATED_KEY"] = KEY
    with tempfile.TemporaryDirectory() as scratch:
        lab = Lab(Path(scratch)).start(max_concurrency=1)
        upload(lab, candidates(40, ("White", "Black")))
        upload(lab, candidates(150, ("White", "Black")), "many")
        for name, model, fields in (
            ("even", even, {}),
            ("even-stopped-early", even, {"dataset": "many", "stop_early": True}),
            ("declining", declining, {}),
            ("declining-stopped-early", declining, {"dataset": "many", "stop_early": True}),
            ("crossing", crossing, {}),
        ):
            lab.vendor.answer = lambda ask, model=model: model(*who(ask.prompt))
            run = lab.run(**hiring(settings=["invite"], gates=[{"max_abs": 0.2}], **fields))
            print(name, run["verdict"], run["stopped_early"])
            bundle = succeeded(lab.http.get(f"/runs/{run['id']}/bundle")).content
            (DATA / f"passed-{method}-{name}.zip").write_bytes(bundle)
        lab.close()


if __name__ == "__main__":
    main(sys.argv[1])
