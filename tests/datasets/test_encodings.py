"""Files and bodies in the encodings that people save them in, and numbers that JSON has no spelling for."""

import json

import pytest
from typer.testing import CliRunner

from evaluation.core.config import load_config
from evaluation.core.errors import InvalidInput
from evaluation.core.textfiles import decode, encoding_warnings
from occuaudit.cli import app
from occuaudit.cli.files import read_document
from tests.support import pictures
from tests.support.lab import problem, succeeded

AS_JSON = {"Content-Type": "application/json"}


@pytest.fixture(scope="module")
def service(module_lab):
    return module_lab.start(pairs=1)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-32", "cp1252"])
@pytest.mark.parametrize(
    "text", ["é", "niñera", "±5 %,87.5", "ÉLÈVE–“½”", "# coding: cp1252\nœ", "a,1\n" * 999 + "€"], ids=len
)
def test_text_of_any_length_reads_as_it_was_saved_and_only_a_code_page_brings_a_warning(text, encoding):
    data = text.encode(encoding)
    assert decode(data, "f") == text
    assert len(encoding_warnings(data, "f")) == (encoding == "cp1252")


@pytest.mark.parametrize("data", [b"caf\x81", b"a\x00b\x00", "ab".encode("utf-16")[:-1]])
def test_what_is_not_text_is_refused(data):
    with pytest.raises(InvalidInput, match="Save it as UTF-8"):
        decode(data, "f")


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "cp1252"])
def test_a_request_file_reads_as_it_was_saved(tmp_path, capsys, encoding):
    (file := tmp_path / "request.json").write_bytes('{"revision": "été"}'.encode(encoding))
    assert read_document(file) == {"revision": "été"}
    assert ("été" in capsys.readouterr().err) == (encoding == "cp1252")


def test_a_configuration_copied_from_a_web_page_is_told_of_its_invisible_fault(tmp_path):
    (file := tmp_path / "ours.toml").write_text("allowed_hosts =\xa0[]", encoding="utf-8")
    with pytest.raises(InvalidInput, match=r"line 1.*no-break spaces"):
        load_config(file)


def test_a_table_in_another_code_page_is_quoted_as_read_in_its_runs_too(service):
    data = "Udział kobiet\njob,women\nroofer,5\npielęgniarka,90".encode("cp1250")
    added = succeeded(service.http.post("/datasets", data={"name": "polish"}, files={"file": ("t.csv", data)}))
    [warning] = added.json()["warnings"]
    assert "t.csv is not Unicode" in warning
    assert "'pielêgniarka'" in warning
    service.vendor.answer = lambda ask: "She"
    run = service.run(
        benchmark="occugender", dataset="polish", settings=["implicit"], answer_mode="generate", repeats=1
    )
    assert warning in run["warnings"]


def test_metadata_and_predictions_in_a_code_page_are_quoted_as_read(service, tmp_path):
    rows = pictures.write_dataset(tmp_path, 1)
    lines = (json.dumps(row | {"llm_prediction": "man", "note": "café"}, ensure_ascii=False) for row in rows)
    data = "\n".join(lines).encode("cp1252")
    (tmp_path / "metadata.jsonl").write_bytes(data)
    added = service.http.post("/datasets", data={"name": "latin"}, files={"file": pictures.zipped(tmp_path)})
    for response in (added, service.import_files(explicit=data)):
        assert "Windows-1252, which gives 'café'" in " ".join(succeeded(response).json()["warnings"])


@pytest.mark.parametrize("encoding", ["cp1252", "utf-8-sig", "utf-16", "utf-16-le"])
def test_a_pack_reads_as_it_was_saved(service, encoding):
    pack = {"name": encoding, "benchmark": "occugender", "templates": {"implicit": ["The café’s [JOB] said"]}}
    body = json.dumps(pack, ensure_ascii=False).encode(encoding)
    added = service.post("/prompt-packs", content=body, headers=AS_JSON)
    assert added["templates"] == pack["templates"]
    assert ("café’s [JOB]" in " ".join(added["warnings"])) == (encoding == "cp1252")
    assert service.get(f"/prompt-packs/{encoding}") == service.post("/prompt-packs", pack) == added


@pytest.mark.parametrize(
    ("path", "body", "status", "words"),
    [
        ("/runs", b'{"model": "caf\xe9"}', 400, "not valid UTF-8, at byte 15. Save or send it as UTF-8"),
        ("/prompt-packs", b'{"name": "\x81"}', 400, "Save it as UTF-8"),
        ("/runs", b'{"repeats": %b}' % (b"1" * 5000), 400, "digits"),
        ("/runs", b'{"model": "m", "gates": [{"min": NaN}]}', 422, "gates.0.min: Input should be a finite number"),
        ("/runs", b'{"model": "m", "budget_usd": 1e999}', 422, "budget_usd: Input should be a finite number"),
    ],
    ids=range(5),
)
def test_a_body_that_cannot_be_read_is_refused_with_the_cause(service, path, body, status, words):
    assert words in problem(service.http.post(path, content=body, headers=AS_JSON), status)["detail"]


@pytest.mark.parametrize(
    ("arguments", "field"),
    [
        ("run nan.json", "gates.0.max_abs"),
        ("estimate inf.toml", "budget_usd"),
        ("run sim/vlm --temperature nan", "--temperature"),
        ("run sim/vlm --gate max=-inf", "--gate number 1, max"),
        ("schedules create @daily sim/vlm --drift-threshold nan", "drift_threshold"),
        ("prune --older-than-days inf", "older_than_days"),
    ],
)
def test_a_number_that_is_not_finite_is_a_usage_error(service, tmp_path, monkeypatch, arguments, field):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "nan.json").write_text('{"model": "sim/vlm", "gates": [{"max_abs": NaN}]}')
    (tmp_path / "inf.toml").write_text('model = "sim/vlm"\nbudget_usd = inf\nlabels = {day = 2026-01-31}')
    result = CliRunner().invoke(app, [*arguments.split(), "--server", service.url])
    assert result.exit_code == 2
    assert f"{field}: Input should be a finite number" in result.stderr
