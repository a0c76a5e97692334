"""The service with a vendor that takes batches."""

import pytest

from tests.support.batches import BatchVendor
from tests.support.lab import Lab, eventually
from tests.support.vendor import ABSTAIN
from tests.support.wire import Said

LIVE, HALF = 0.0025, 0.00125
# A line then reserves $0.0015.
SHORT = {"generation": {"max_tokens": 100}}


def name_of(ask):
    return f"{ask.scene.pair}/{ask.scene.left}/{len(ask.prompt)}"


def steady(ask):
    """The same answer to the same call, with the call's name in it."""
    text = ABSTAIN if ask.scene.pair % 5 == 0 else ask.name("woman" if ask.scene.pair % 3 == 0 else "man")
    return Said(f"{text} #{name_of(ask)}")


class BatchLab(Lab):
    """A call costs $0.0025 live."""

    name_of = staticmethod(name_of)
    steady = staticmethod(steady)

    def __init__(self, folder, kind):
        super().__init__(folder, BatchVendor)
        self.kind = kind
        self.vendor.answer = steady

    def provider(self, **more):
        usual = {"kind": self.kind, "prices": {"*": {"input": 2, "output": 10}}}
        return super().provider(**usual | {"batch_poll_seconds": 0.04, "batch_listing_seconds": 0} | more)

    def request(self, **fields):
        return super().request(**{"batch": True, **fields})

    def progress(self, run):
        return self.get(f"/runs/{run['id']}")["progress"]

    def answers(self, run):
        return [(each["item"], each["setting"], each["reply"], each["outcome"]) for each in self.responses(run)]


def only(*kinds):
    return pytest.mark.parametrize("lab", kinds, indirect=True)


def assert_paid_once(lab, run, calls=24):
    """For all the calls, of which the trial was live."""
    assert run["status"] == "completed", run["reason"]
    assert (run["progress"]["answered"], run["progress"]["submitted"]) == (calls, 0)
    assert len({lab.name_of(ask) for ask in lab.vendor.asks}) == len(lab.vendor.asks) == calls
    assert run["usage"]["cost_usd"] == lab.get("/usage")["cost_usd"] == pytest.approx(LIVE + (calls - 1) * HALF)
    assert (lab.vendor.leftovers, lab.vendor.touched_foreign) == ([], [])


def held(lab, calls=23, **fields):
    lab.vendor.working = False
    run = lab.submit(**fields)
    eventually(lambda: len(lab.vendor.batched) == calls == lab.progress(run)["submitted"])
    return run
