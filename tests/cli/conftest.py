import pytest

from tests.support.shell import OPERATOR_KEY, InProcess, Shell


@pytest.fixture
def shell(tmp_path):
    return Shell(tmp_path / "repository")


@pytest.fixture
def shared(lab, shell):
    lab.start(pairs=40, api_key=OPERATOR_KEY, config={"projects": {"acme": {}}})
    shell.environment |= {"OCCUAUDIT_SERVER": lab.url, "OCCUAUDIT_API_KEY": OPERATOR_KEY}
    return lab


@pytest.fixture
def command(shared, shell, tmp_path):
    command = InProcess(tmp_path / "elsewhere")
    command.environment = shell.environment
    return command
