"""A bundle is verified by the method that made it, so a released method must go on giving its figures."""

import gzip
import json

import pytest

from evaluation.evidence.run_verification import differences
from tests.support import golden
from tests.support.lab import DATA


@pytest.mark.parametrize("file", sorted(DATA.glob("method-*.json.gz")), ids=lambda file: file.name)
@pytest.mark.parametrize("design", golden.DESIGNS)
def test_it_gives_the_figures_that_it_was_released_with(file, design):
    stated = json.loads(gzip.decompress(file.read_bytes()))[design]
    method = int(file.name.removeprefix("method-").partition(".")[0])
    assert list(differences(design, stated, golden.figures(design, method)))[:10] == []
