import pytest

from tests.support.batch_lab import BatchLab
from tests.support.batches import KINDS


@pytest.fixture(params=KINDS)
def lab(tmp_path, request):
    lab = BatchLab(tmp_path, request.param)
    yield lab
    lab.close()
