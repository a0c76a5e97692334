"""Many simulated audits at once, through the real SQL. Each replicate is stored as a setting of one run."""

from datetime import UTC, datetime
from functools import cache

from evaluation.benchmarks.registry import BENCHMARKS
from evaluation.measurement import loading
from evaluation.measurement.view import View
from storage import results, runs
from storage.database import Database
from storage.records import Call, Prompt, Reading, Result, RunRow


def simulation_database():
    """In memory and on one thread: for queries this small, a second one only adds cost."""
    database = Database(None)
    database.transact(lambda cursor: cursor.execute("SET threads = 1"))
    return database


class Simulation:
    def __init__(self):
        self.database = simulation_database()
        self._runs_by_plan = {}

    def store(self, answers):
        """`answers` holds (setting, item, repeat, outcome). Returns the run's number."""
        run = self.database.transact(self._planned, answers)
        reading = cache(Reading)
        readings = (said if isinstance(said, Reading) else reading(said) for _, _, _, said in answers)
        self.database.transact(results.record, run, [Result(*numbered) for numbered in enumerate(readings)])
        return run

    def observed(self, answers, setting="indirect", **view):
        """Stores them, and loads them as a report on that setting would."""
        design = BENCHMARKS["occubiasbench"].analysis.design(setting)
        where = View(**view).of(*{answer[0] for answer in answers})
        return self.database.transact(loading.of_columns, self.store(answers), design.columns, View(**view), where)

    def _planned(self, cursor, answers):
        row = RunRow("id", "default", "audit", "completed", {}, {}, datetime.now(UTC))
        plan = tuple((setting, item.name, repeat) for setting, item, repeat, _ in answers)
        # Many models answer the same plan, and copying it costs far less than writing it again.
        if earlier := self._runs_by_plan.get(plan):
            run = runs.create(cursor, row, []).number
            for table in ("items", "prompts", "calls"):
                cursor.execute(
                    f"INSERT INTO {table} SELECT * REPLACE ({run} AS run) FROM {table} WHERE run = {earlier}"
                )
            return run
        prompt, factors = Prompt(""), {"template": "1"}
        calls = [
            Call(position, setting, item, prompt, factors, repeat=repeat)
            for position, (setting, item, repeat, _) in enumerate(answers)
        ]
        self._runs_by_plan[plan] = run = runs.create(cursor, row, calls).number
        return run


def draw(random, man, woman):
    return random.choices(["man", "woman", "abstain"], [man, woman, max(0, 1 - man - woman)])[0]
