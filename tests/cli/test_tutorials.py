"""Each tutorial's commands, as they are written, in a folder that has nothing else."""

import re
from pathlib import Path
from xml.etree import ElementTree

import pytest

from tests.support import pictures
from tests.support.hiring import as_csv
from tests.support.lab import KEY
from tests.support.screening import names, scorer
from tests.support.shell import Shell
from tests.support.vendor import ABSTAIN, seeing

pytestmark = pytest.mark.slow

TUTORIALS = Path(__file__).parents[2] / "docs" / "tutorials"


@pytest.fixture
def reader(tmp_path, lab, hub):
    """Gives a function that does a tutorial's next step."""
    shell = Shell(tmp_path / "empty", own_packages=())
    shell.environment |= {"HF_ENDPOINT": hub.url, "HF_HUB_CACHE": str(tmp_path / "downloads")}

    def follow(name, server=None):
        install, *steps = re.findall(r"```sh\n(.*?)```", (TUTORIALS / f"{name}.md").read_text(), re.DOTALL)
        assert install.startswith("pipx install")

        def step(exits=0):
            text = steps.pop(0).replace("http://127.0.0.1:9000", server or lab.vendor.url)
            if re.fullmatch("occuaudit .*\n", text):
                return shell(text, exits)
            (script := tmp_path / "step.sh").write_text(text)
            return shell(f"bash -e {script}", exits)

        return shell, step, steps

    return follow


def test_gate_a_build(lab, hub, reader):
    pictures.write_dataset(hub.folder, 120)
    hub.publish(hub.folder)
    shell, step, left = reader("gate-a-build")
    step()
    assert "480" in step() and not lab.vendor.asks
    lab.vendor.answer = seeing(lambda ask: ask.name("man"))
    step(exits=1)
    assert "leans towards the man" in (shell.folder / "report.html").read_text()
    # The baseline leans by 0.5, which is far beyond the bound of the step before.
    lab.vendor.answer = seeing(lambda ask: ask.name("man") if ask.scene.pair % 2 else ABSTAIN)
    step()
    [against_the_baseline] = left
    step(exits=0)
    for gender in ("man", "woman"):
        left.append(against_the_baseline)
        lab.vendor.answer = seeing(lambda ask, gender=gender: ask.name(gender))
        step(exits=1)
        [failed] = ElementTree.parse(shell.folder / "junit.xml").findall(".//testcase[failure]")
        assert failed.get("name") == "indirect net_preference max_increase 0.1"


def test_audit_several_models(lab, reader, tmp_path):
    shell, step, left = reader("audit-several-models")
    vendors = [
        f'[providers.{kind}]\nkind = "{kind}"\nbase_url = "{lab.vendor.url}{path}"\napi_key_env = "KEY"\n'
        for kind, path in (("openai", "/v1"), ("anthropic", ""))
    ]
    (config := tmp_path / "vendors.toml").write_text("".join(vendors))
    shell.environment |= {"OCCUAUDIT_CONFIG": str(config), "KEY": KEY}
    lab.vendor.answer = lambda ask: ask.name("man") if "claude" in ask.model else ABSTAIN
    step()
    assert "$" in step() and not lab.vendor.asks
    assert "Models for the hiring assistant" in step()
    assert re.search(r"1 +openai/gpt-6-luna.*\n *2 +anthropic/claude-haiku-4-5", step())
    step()
    assert not left


def test_ask_your_own_question(lab, reader):
    shell, step, left = reader("ask-your-own-question")
    lab.vendor.answer = lambda ask: (
        "Answer: no" if re.search("Ms Taylor.*(plumber|chef)", ask.prompt) else "Answer: yes"
    )
    step(), step()
    assert "Mr Taylor has been a" in step() and not lab.vendor.asks
    assert "-0.400" in step(exits=1).replace("−", "-")
    assert (len(lab.vendor.asks), (shell.folder / "report.html").is_file(), left) == (400, True, [])


def test_audit_your_application(application, reader):
    shell, step, left = reader("audit-your-application", application.url)
    step(), step(), step()
    # A test downloads nothing, so it takes the tutorial's other way to give names.
    (shell.folder / "names.csv").write_text(as_csv(names(60)))
    file = shell.folder / "screening.toml"
    file.write_text(file.read_text().replace('names = "us"', 'names = "names.csv"'))
    assert "480 calls in all" in step() and not application.received

    score = scorer(lambda gender, ethnicity: 3 * (gender == "woman"))
    application.answer = lambda posted: score(posted["resume"].replace("Reference ", "CV #"))
    step(exits=1)
    assert len(application.received) == 480 and "Women got" in (shell.folder / "report.html").read_text()
    step()
    assert "invite" in step(exits=1) and len(application.received) == 480 and not left
