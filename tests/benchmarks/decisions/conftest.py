import pytest

from tests.support.signing import key_pair


@pytest.fixture(scope="module")
def office(module_lab):
    private, module_lab.public_key = key_pair(module_lab.folder)
    return module_lab.start(pairs=1, config={"signing_key": private})
