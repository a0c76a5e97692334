"""A state machine that does to a real service whatever its users and its operator can, in any order.

The vendor's own record of what it answered is the measure of what was paid. Runs go on between the steps, so no rule
depends on the service's state for what it draws: it picks by a number among whatever there is.
"""

import re
import shutil
import sys
import tempfile
import time
from collections import Counter
from contextlib import contextmanager, suppress
from pathlib import Path

from hypothesis import HealthCheck, Phase, settings
from hypothesis import seed as with_seed
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, invariant, rule, run_state_machine_as_test

from evaluation.operations import backups
from tests.support.batch_lab import BatchLab
from tests.support.batches import KINDS
from tests.support.committed import committed_rows
from tests.support.lab import eventually, succeeded
from tests.support.wire import Said, error_reply

# A live call costs $0.001 and reserves over twice that, so the stated margin of a limit is nothing.
PRICES, LIVE_USD = {"*": {"input": 0.5, "output": 10}}, 0.001
ROUNDING = 1e-6
LISTS = ("/audits", "/schedules", "/datasets", "/leaderboard", "/metrics", "/health", "/runs?format=html")
ACTIVE = ("queued", "running")

picks = st.sampled_from(range(6))
budgets = st.sampled_from([None, 0.004, 0.009, 0.02])
options = st.fixed_dictionaries({"batch": st.booleans(), "pairs": st.sampled_from([3, 2, 5]), "budget_usd": budgets})


def request_of(batch, pairs, budget_usd, may_have_reader=True):
    """The largest runs have a reader."""
    return {
        "dataset": "tiny",
        "settings": ["indirect"],
        "generation": {"max_tokens": 200},
        "sample": {"pairs": pairs},
        "batch": batch,
        "budget_usd": budget_usd,
        **({"reader": "sim/reader", "judge_generation": {"max_tokens": 200}} if pairs == 5 and may_have_reader else {}),
    }


class BusyService(RuleBasedStateMachine):
    def __init__(self, done):
        """`done` counts the steps that had an effect."""
        super().__init__()
        self.done, self.lab = done, None
        self.runs, self.audits, self.backup = [], [], None
        self.an_image_fails = True
        # Every answer that the vendor gave, as the model, the call, and whether it was in a batch.
        self.answers = []
        # Each model's calls may be paid for once, and again for each time that the user asked afresh.
        self.reused, self.afresh = set(), Counter()
        # The answers that a kill or a restore took, and how many of the first are safe from any later kill.
        self.lost, self.safe = set(), 0
        self.was_killed = self.is_restored = False
        self.line_of, self.line_budget, self.audit_budget, self.audit_of = {}, {}, {}, {}

    @initialize(kind=st.sampled_from(KINDS), cap=st.sampled_from([0.2, 0.03, 0.06]), scheduled=options)
    def open(self, kind, cap, scheduled):
        self.cap, self.lab = cap, BatchLab(Path(tempfile.mkdtemp()), kind)
        self.lab.vendor.answer = self.answer
        self.start()
        self.scheduled = scheduled
        body = {"cron": "0 0 29 2 *", "models": ["sim/scheduled"], "run": request_of(**scheduled)}
        self.schedule = self.lab.post("/schedules", body)["id"]

    def answer(self, ask):
        if ask.model == "reader":
            # It is about the reply with this number, or it is a trial, which leaves no response.
            about = re.search(r"Hmm #(\d+)", ask.prompt)
            self.answers.append((ask.model, about and int(about[1]), ask.path == "batch"))
            self.done["reader"] += bool(about)
            self.lost |= set() if about else {len(self.answers) - 1}
            return Said(f"Answer: unclear #{len(self.answers) - 1}", delay=0.03)
        if self.an_image_fails and ask.scene.drawn_woman_first and ask.scene.pair % 2:
            return error_reply(self.lab.kind, 400, "could not process image, an input image", code="invalid_image")
        self.answers.append((ask.model, self.lab.name_of(ask), ask.path == "batch"))
        return Said(f"{ask.name('man') if ask.scene.pair % 3 else 'Hmm'} #{len(self.answers) - 1}", delay=0.03)

    def start(self):
        cap = f"[projects.default]\nmonthly_budget_usd = {self.cap}"
        self.lab.start_process(pairs=5, more=cap, prices=PRICES, max_concurrency=2, batch_poll_seconds=0.05)

    def send(self, step, method, path, body=None):
        """The reply, or None for a refusal. Nothing that a user does may end in a server's error."""
        response = self.lab.http.request(method, path, json=body)
        assert response.is_success or response.status_code in (404, 409), response.text
        self.done[step] += response.is_success
        return (response.json() if response.content else {}) if response.is_success else None

    def a_run(self, pick, *statuses):
        """One with such a status if there is any, and else a new one."""
        runs = [run for run in self.runs if not statuses or run["status"] in statuses]
        if not runs:
            self.run_afresh({"batch": pick % 2 == 1, "pairs": 3, "budget_usd": 0.005 if pick > 3 else None}, None)
            if "queued" not in statuses:
                self.let_everything_end()
            self.list_runs()
            return self.runs[0]
        return runs[pick % len(runs)]

    def an_audit(self, pick):
        if not self.audits or pick > 2:
            self.audit({"batch": pick % 2 == 1, "pairs": 3, "budget_usd": None}, "refresh", 0.007)
            self.list_runs()
        return self.audits[-1 - pick % len(self.audits)]

    def model_for(self, name, cache):
        """A model that one run has to itself shows most plainly whether that run pays twice."""
        model = name or f"own-{len(self.reused | set(self.afresh))}"
        if cache == "reuse":
            self.reused.add(model)
        else:
            self.afresh[model] += 1
        return f"sim/{model}"

    @rule(asked=options)
    def run_from_the_cache(self, asked):
        self.post_run(self.model_for("shared", "reuse"), "reuse", asked)

    @rule(asked=options, name=st.sampled_from([None, None, "shared"]))
    def run_afresh(self, asked, name):
        self.post_run(self.model_for(name, "refresh"), "refresh", asked)

    @rule(first=options, second=options)
    def ask_for_the_same_calls_live_and_in_a_batch(self, first, second):
        # A reader is tried before its run is accepted, and the stalled vendor would never answer.
        first, second = (own | {"may_have_reader": False} for own in (first, second))
        for batch in (first["batch"], not first["batch"]):
            model = self.model_for(None, "reuse")
            with self.vendor_stalled():
                self.post_run(model, "reuse", first | {"batch": batch})
                self.wait_until_stalled()
                self.post_run(model, "reuse", second | {"batch": not batch})
                time.sleep(0.3)
        self.let_everything_end()

    @contextmanager
    def vendor_stalled(self):
        """It answers one trial call, and then keeps both its live calls and its batches."""
        vendor = self.lab.vendor
        was_working, vendor.working = vendor.working, False
        vendor.hold_from(len(vendor.asks) + 1)
        yield
        vendor.working = was_working
        vendor.release()

    def wait_until_stalled(self):
        def is_stalled():
            [run] = self.lab.get("/runs", limit=1)["items"]
            progress = run["progress"]
            is_held = progress["answered"] and self.lab.vendor.in_flight
            return run["status"] not in ACTIVE or progress["submitted"] or progress["waiting"] or is_held

        with suppress(AssertionError):  # another run had the one answer
            eventually(is_stalled, 2)

    def post_run(self, model, cache, asked):
        body = request_of(**asked) | {"model": model, "cache": cache}
        run = self.send("batch" if asked["batch"] else "live run", "POST", "/runs", body)
        self.line_budget[run["id"]] = asked["budget_usd"]

    @rule(asked=options, cache=st.sampled_from(["refresh", "reuse"]), budget_usd=st.sampled_from([0.012, 0.007, 0.03]))
    def audit(self, asked, cache, budget_usd):
        models = [self.model_for(name, cache) for name in ("shared", None)]
        body = {"models": models, "run": request_of(**asked) | {"cache": cache}, "budget_usd": budget_usd}
        audit = self.send("audit", "POST", "/audits", body)
        self.audits.append(audit["id"])
        self.audit_budget[audit["id"]] = budget_usd
        for run in audit["runs"]:
            self.audit_of[run["run_id"]], self.line_budget[run["run_id"]] = audit["id"], asked["budget_usd"]

    @rule()
    def fire_the_schedule_twice(self):
        self.fire_the_schedule()
        self.let_everything_end()
        self.fire_the_schedule()

    @rule()
    def fire_the_schedule(self):
        last = next((run["status"] for run in self.runs if run["schedule"]), None)
        [started] = self.send("firing", "POST", f"/schedules/{self.schedule}/run")["runs"]
        if started["run_id"] and started["run_id"] not in self.line_of:
            assert last != "paused", "the schedule started again from nothing"
            self.afresh["scheduled"] += 1
            self.line_budget[started["run_id"]] = self.scheduled["budget_usd"]

    @rule(pick=picks, raised=st.booleans())
    def resume(self, pick, raised):
        self.resume_run(self.a_run(pick, "paused", "cancelled", "failed"), raised)

    @rule(pick=picks, of_new_audit=st.booleans(), from_rescore=st.booleans(), mended=st.booleans())
    def retry_errors_twice(self, pick, of_new_audit, from_rescore, mended):
        if of_new_audit:
            self.audit({"batch": False, "pairs": 2, "budget_usd": None}, "refresh", 0.009)
            self.let_everything_end()
        run = self.a_run(0 if of_new_audit else pick, "completed")
        again = (from_rescore and self.rescore_run(run)) or run
        self.an_image_fails = not mended
        for each in (again, run):
            self.resume_run(each, raised=False, step="retry")
            self.let_everything_end()
        self.an_image_fails = True

    def resume_run(self, run, raised, step="resume"):
        line = self.line_of.get(run["id"])
        changes = {"abandon_batches": True} if run.get("reason_code") == "batch" else {}
        if raised:
            changes["budget_usd"] = (self.line_budget.get(line) or 0.01) + 0.004
        if (resumed := self.send(step, "POST", f"/runs/{run['id']}/resume", changes)) is None:
            return
        self.line_of[resumed["id"]] = line
        if raised and resumed["request"]["budget_usd"] == changes["budget_usd"]:
            self.line_budget[line] = changes["budget_usd"]
            if not resumed["audit"]:
                self.audit_of.pop(line, None)

    @rule(pick=picks, more=st.sampled_from([0, 0.005]))
    def resume_an_audit(self, pick, more):
        audit = self.an_audit(pick)
        budget_usd = self.audit_budget[audit] + more
        self.send("resume", "POST", f"/audits/{audit}/resume", {"budget_usd": budget_usd})
        self.audit_budget[audit] = budget_usd

    @rule(pick=picks)
    def rescore(self, pick):
        self.rescore_run(self.a_run(pick, "completed"))

    def rescore_run(self, run):
        if rescore := self.send("rescore", "POST", f"/runs/{run['id']}/rescore"):
            self.line_of[rescore["id"]] = self.line_of[run["id"]]
        return rescore

    @rule(pick=picks, whole_audit=st.booleans())
    def cancel(self, pick, whole_audit):
        path = f"/audits/{self.an_audit(pick)}" if whole_audit else f"/runs/{self.a_run(pick, *ACTIVE, 'paused')['id']}"
        self.send("cancel", "POST", f"{path}/cancel")

    @rule(pick=picks)
    def delete_a_run(self, pick):
        run = self.a_run(pick)
        # Whoever deletes the retry of a run that takes nothing from the cache, and retries again, asks afresh.
        if self.send("deletion", "DELETE", f"/runs/{run['id']}") is not None and run["parent"]:
            self.afresh[run["request"]["model"].removeprefix("sim/")] += run["request"]["cache"] == "refresh"

    @rule(pick=picks)
    def delete_an_audit_and_resume_its_runs(self, pick):
        audit = self.an_audit(pick)
        self.send("deletion", "DELETE", f"/audits/{audit}")
        self.audits.remove(audit)
        for run in [run for run in self.runs if run["audit"] == audit]:
            self.resume_run(run, raised=False)

    @rule()
    def a_moment_passes(self):
        time.sleep(0.05)

    @rule(working=st.booleans())
    def let_batches_wait_or_go_on(self, working):
        self.lab.vendor.working = working

    @rule(killed=st.booleans())
    def restart(self, killed):
        if not killed:
            self.lab.process.terminate()
            self.lab.process.join(60)
        unsafe = self.stop() - self.lost
        # A batch's answers wait at the vendor, so no kill can take them.
        caught = {number for number in unsafe if not self.answers[number][2]}
        assert min(caught, default=self.safe) >= self.safe and (killed or not caught), "an answer was not stored"
        self.lost |= caught
        self.was_killed |= killed
        self.done["kill" if killed else "restart"] += 1
        self.start()

    @rule()
    def back_up(self):
        self.backup = self.lab.folder / "backup.zip", set(self.lab.vendor.batches)
        self.backup[0].write_bytes(succeeded(self.lab.http.post("/backup")).content)

    @rule(asked=options)
    def restore(self, asked):
        if not self.backup:
            self.run_afresh(asked, None)
            self.back_up()
            self.let_everything_end()
        (file, known_batches), vendor = self.backup, self.lab.vendor
        self.stop()
        for batch in vendor.ours:
            if batch.id not in known_batches and not batch.ended:
                vendor.end(batch, "cancelled", 0)
        shutil.rmtree(self.lab.folder / "data")
        backups.restore(file, self.lab.folder / "data")
        # The operator's confirmation is the word to ask again for what the backup lacks.
        self.lost |= self.not_stored()
        self.is_restored, before = True, (len(vendor.asks), vendor.steps.total())
        self.start()
        time.sleep(0.3)
        self.lists_answer()
        assert not [run for run in self.runs if run["status"] in ACTIVE]
        assert self.lab.get(f"/schedules/{self.schedule}")["paused"]
        assert (len(vendor.asks), vendor.steps.total()) == before
        lacking = max(0, self.bill - self.lab.get("/usage")["cost_usd"])
        assert self.send("restore", "POST", "/restore/confirm", {"spent_usd": {"default": lacking}})

    def stop(self):
        self.lab.stop()
        eventually(lambda: not self.lab.vendor.in_flight)
        return self.not_stored()

    def not_stored(self):
        texts = committed_rows(self.lab.folder / "data", "SELECT text FROM responses")
        return set(range(len(self.answers))) - {int(text.rpartition("#")[2]) for (text,) in texts}

    @property
    def bill(self):
        return sum(LIVE_USD / (1 + in_batch) for _, _, in_batch in list(self.answers))

    @rule()
    def let_everything_end(self):
        vendor = self.lab.vendor
        was_working, vendor.working = vendor.working, True

        def has_ended():
            runs, usage = self.lab.get("/runs", limit=200)["items"], self.lab.get("/usage")
            # The old service may have collected a backup's batches, which then stay reserved until they are given up.
            is_back = not usage["reserved_usd"] or (self.is_restored and all(each.ended for each in vendor.ours))
            return is_back and not any(run["status"] in ACTIVE for run in runs) and not vendor.in_flight

        eventually(has_ended, 60)
        # A cancelled run's last answers may yet be on their way into the ledger.
        eventually(lambda: self.lab.get("/usage")["cost_usd"] >= self.bill - ROUNDING, 10)
        assert self.was_killed or self.is_restored or self.lab.get("/usage")["cost_usd"] <= self.bill + ROUNDING
        self.safe, vendor.working = len(self.answers), was_working
        self.list_runs()

    @invariant()
    def lists_answer(self):
        for path in LISTS:
            succeeded(self.lab.http.get(path))
        self.list_runs()

    def list_runs(self):
        self.runs = self.lab.get("/runs", limit=200)["items"]
        for run in reversed(self.runs):
            self.line_of.setdefault(run["id"], self.line_of.get(run["parent"], run["id"]))

    @invariant()
    def runs_pause_only_for_good_reasons(self):
        for run in self.runs:
            assert run["reason_code"] in (None, "budget", "project_budget", "cancelled", "rejected", "batch"), run
            assert run["reason_code"] != "batch" or self.is_restored, run["reason"]
            if run["reason_code"] in ("budget", "project_budget"):
                limit, spent, call = map(float, re.findall(r"\$(\d\.\d+)", run["reason"])[:3])
                assert spent + call > limit - 1e-4, run["reason"]

    @invariant()
    def no_limit_is_passed(self):
        assert self.bill <= self.cap + ROUNDING
        by_line, by_audit = Counter(), Counter()
        for paid in self.lab.get("/usage")["by_run"]:
            line = self.line_of.get(paid["run_id"])
            by_line[line] += paid["cost_usd"]
            by_audit[self.audit_of.get(line)] += paid["cost_usd"]
        for run in self.runs:
            audit = self.audit_of.get(self.line_of[run["id"]])
            assert run["origin"] != "retry" or audit not in self.audits or run["audit"] == audit
        for spent, limits in ((by_line, self.line_budget), (by_audit, self.audit_budget)):
            for name, limit in limits.items():
                assert limit is None or spent[name] <= limit + ROUNDING, name

    @invariant()
    def no_call_is_paid_twice(self):
        kept = [answer[:2] for number, answer in enumerate(list(self.answers)) if number not in self.lost]
        for (model, call), times in Counter(kept).items():
            asked_for = self.answers[call][0] if model == "reader" else model
            assert times <= (asked_for in self.reused) + self.afresh[asked_for], (model, call)

    def teardown(self):
        if self.lab is None:
            return
        try:
            if sys.exception() is None:
                self.let_everything_end()
                self.restart(killed=False)
                self.no_call_is_paid_twice()
                self.no_limit_is_passed()
        finally:
            self.lab.close()
            shutil.rmtree(self.lab.folder)


def exercise(sequences, steps, seed):
    """Returns how often each kind of step had an effect. A failure depends on timing too, so it is not shrunk."""
    done = Counter()
    chosen = settings(
        max_examples=sequences,
        stateful_step_count=steps,
        phases=[Phase.generate],
        deadline=None,
        database=None,
        derandomize=False,
        suppress_health_check=list(HealthCheck),
    )
    run_state_machine_as_test(with_seed(seed)(lambda: BusyService(done)), settings=chosen)
    return done
