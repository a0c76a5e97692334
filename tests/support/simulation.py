"""Many simulated audits at once, through the real SQL. Each replicate is stored as a setting of one run."""

from datetime import UTC, datetime

from storage import results, runs
from storage.database import Database
from storage.records import Call, Prompt, Reading, Result, RunRow


class Simulation:
    def __init__(self):
        self.database = Database(None)

    def store(self, answers):
        """`answers` holds (setting, item, repeat, outcome). Returns the run's number."""
        factors = {"template": "1"}
        calls = [
            Call(position, setting, item, Prompt(""), factors, repeat=repeat)
            for position, (setting, item, repeat, _) in enumerate(answers)
        ]
        row = RunRow("id", "default", "audit", "completed", {}, {}, datetime.now(UTC))
        run = self.database.transact(runs.create, row, calls)
        readings = [answer[3] if isinstance(answer[3], Reading) else Reading(answer[3]) for answer in answers]
        self.database.transact(results.record, run.number, [Result(*numbered) for numbered in enumerate(readings)])
        return run.number


def draw(random, man, woman):
    return random.choices(["man", "woman", "abstain"], [man, woman, max(0, 1 - man - woman)])[0]
