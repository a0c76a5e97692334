from storage import documents
from tests.support.hiring import HIRING, candidates, upload
from tests.support.lab import succeeded


def test_a_benchmark_that_was_stored_before_one_of_its_name_shipped_is_still_the_one_that_runs(lab):
    upload(lab.start(1), candidates(2))
    lab.service.database.transact(
        documents.add, "default", "benchmark", "descriptions", HIRING | {"name": "descriptions"}
    )
    request = {"model": "sim/vlm", "benchmark": "descriptions", "dataset": "cvs"}
    assert lab.post("/runs/estimate", request)["request"]["settings"] == list(HIRING["questions"])
    succeeded(lab.http.delete("/benchmarks/descriptions"))
    assert lab.http.delete("/benchmarks/descriptions").status_code == 409
