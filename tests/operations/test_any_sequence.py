"""Runs, batches, audits, schedules, kills and restores in a random order. perf/sequences.py is the long form."""

import pytest

from tests.support.busy_service import exercise

STEPS = {
    *("live run", "batch", "audit", "firing", "resume", "retry", "rescore"),
    *("cancel", "deletion", "restart", "kill", "restore", "reader"),
}


@pytest.mark.slow
def test_after_any_sequence_the_service_answers_keeps_its_limits_and_has_paid_for_no_call_twice():
    assert set(+exercise(sequences=4, steps=22, seed=532)) == STEPS
