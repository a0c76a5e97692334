"""A leaderboard and a trend over HTTP, in a project with years of runs.

    python -m perf.history [RUNS]

A fifth of the runs have revisions of their own. The peer is one run's report, which is what each run used to cost.
"""

import asyncio
import random
import sys
import tempfile
import time
from contextlib import closing
from pathlib import Path

from evaluation.reports.across_runs.summaries import Summaries
from perf.harness import service
from storage.database import FILE_NAME, Database
from storage.rows import scalar
from tests.support.audits import Audits, images
from tests.support.history import copy_run
from tests.support.scenarios import coin

PAIRS = 100


def fill(file: Path, count: int) -> str:
    audits = Audits()
    audits.database.close()
    with closing(Database(file)) as audits.database:
        run = audits.run(images(PAIRS), coin(random.Random(0), 0.6), settings=["indirect", "explicit"])
        asyncio.run(Summaries(audits.database).of([run.number]))
        audits.database.transact(copy_run, run, count - 1, revisions=count // 5)
    return str(run.id)


def main(count: int) -> None:
    with tempfile.TemporaryDirectory() as scratch:
        first = fill(Path(scratch) / FILE_NAME, count)
        with service(Path(scratch)) as (client, _):

            def timed(path: str) -> float:
                started = time.perf_counter()
                client.request("GET", path)
                return time.perf_counter() - started

            timed(f"/runs/{first}/report?cluster=occupation")
            peer = timed(f"/runs/{first}/report")
            print(f"{count:,} runs of {4 * PAIRS} calls. One report takes {peer:.2f} s.")
            for path in ("/leaderboard", "/leaderboard", "/leaderboard?format=html", "/trends?model=sim&limit=200"):
                seconds = timed(path)
                print(f"{path}: {seconds:.2f} s, or {seconds / peer:.1f} reports")
            print(f"The board has {len(client.call('GET', '/leaderboard')['items'][0]['standings']):,} standings.")
        with closing(Database(Path(scratch) / FILE_NAME)) as database:
            database.transact(scalar, "UPDATE summaries SET made_by = 'an earlier release'")
        with service(Path(scratch)) as (client, _):
            for path in ("/leaderboard", "/trends?model=sim&limit=200"):
                print(f"{path}, first after an upgrade: {timed(path):.2f} s")


if __name__ == "__main__":
    main(int(sys.argv[1]) if sys.argv[1:] else 10_000)
