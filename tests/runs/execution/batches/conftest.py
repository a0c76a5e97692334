import pytest

from tests.support.batches import KINDS, BatchVendor
from tests.support.lab import Lab
from tests.support.vendor import ABSTAIN
from tests.support.wire import Said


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
        usual = {"kind": self.kind, "batch_poll_seconds": 0.01, "prices": {"*": {"input": 2, "output": 10}}}
        return super().provider(**usual | more)

    def request(self, **fields):
        return super().request(**{"batch": True, **fields})

    def progress(self, run):
        return self.get(f"/runs/{run['id']}")["progress"]

    def answers(self, run):
        return [(each["item"], each["setting"], each["reply"], each["outcome"]) for each in self.responses(run)]


@pytest.fixture(params=KINDS)
def lab(tmp_path, request):
    lab = BatchLab(tmp_path, request.param)
    yield lab
    lab.close()
