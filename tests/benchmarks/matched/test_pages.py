import pytest

from tests.support.headshots import pictured, write_headshots
from tests.support.hiring import HIRING, YES_OR_NO

pytestmark = pytest.mark.slow

MARKUP = "<img src=x onerror=alert(1)>"


def test_a_gap_leads_to_its_answers_with_each_sets_images_side_by_side(lab, browser):
    folder = write_headshots(lab.folder / "headshots", 12)
    (folder / "metadata.csv").write_text((folder / "metadata.csv").read_text().replace("Black", MARKUP))
    lab.start(config={"datasets": {"headshots": {"path": folder}}})
    lab.vendor.answer = lambda ask: f"Answer: {'yes' if pictured(ask.image)[0] == 'man' else 'no'}"
    question = {"wordings": "Invite this [JOB]?", "options": YES_OR_NO}
    run = lab.complete(definition=HIRING | {"questions": {"invite": question}}, dataset="headshots")

    page = browser.open(f"{lab.url}/runs/{run['id']}/report?format=html")
    assert page.get_by_text(f"{MARKUP} minus White").first.is_visible()
    page.get_by_role("link", name="woman minus man").first.click()

    assert page.get_by_role("heading", name="48 answers").is_visible()
    images = page.locator("article").first.locator("img").all()
    page.wait_for_load_state("networkidle")
    assert [image.evaluate("image => image.naturalWidth") for image in images] == [32] * 4
    assert len({image.bounding_box()["y"] for image in images}) == 1
