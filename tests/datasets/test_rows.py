"""A user's own rows, with and without images: as files, folders and uploads."""

import io
import json
import zipfile
from contextlib import closing
from itertools import product

import pyarrow
import pyarrow.parquet
import pytest

from evaluation.benchmarks.definition_checks import check_definition
from evaluation.benchmarks.matched.questions import Question
from evaluation.benchmarks.matched.rows import items_from
from evaluation.core.definition import Definition
from evaluation.core.errors import InvalidInput
from evaluation.datasets.dataset import Located, RowsWanted
from evaluation.datasets.folder import FolderFiles
from evaluation.datasets.occubiasbench.checking import inspect
from evaluation.datasets.rows import table
from evaluation.datasets.rows.layouts import RowReader
from storage.database import Database
from tests.support import pictures
from tests.support.hiring import as_csv
from tests.support.lab import problem, succeeded

# Each gender has a folder, and the two have the same file names.
PHOTOS = {
    f"{gender}/{cv}.png": pictures.png(cv, order)
    for cv, (gender, order) in product(range(3), {"man": "man-woman", "woman": "woman-man"}.items())
}
TEXTS = [{"cv": cv, "gender": gender, "name": f"Zoë, a {gender}"} for cv, gender in product(range(3), ("man", "woman"))]
HEADSHOTS = [row | {"file_name": f"{row['gender']}/{row['cv']}.png"} for row in TEXTS]
PACKED = [row | {"image": {"bytes": PHOTOS[f"{row['gender']}/{row['cv']}.png"], "path": "a.png"}} for row in TEXTS]


def as_parquet(rows):
    pyarrow.parquet.write_table(pyarrow.Table.from_pylist(rows), buffer := io.BytesIO())
    return buffer.getvalue()


def as_jsonl(rows):
    return "".join(f"{json.dumps(row)}\n" for row in rows)


def zipped(files):
    with zipfile.ZipFile(buffer := io.BytesIO(), "w") as archive:
        for name, content in files.items():
            archive.writestr(f"ours/{name}", content)
    return buffer.getvalue()


def written(folder, files):
    for name, content in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(content if isinstance(content, bytes) else content.encode())
    return folder


FOLDERS = {
    "csv": PHOTOS | {"metadata.csv": as_csv(HEADSHOTS)},
    "jsonl": PHOTOS | {"metadata.jsonl": as_jsonl(HEADSHOTS)},
    "parquet": PHOTOS | {"metadata.parquet": as_parquet(HEADSHOTS)},
    "renamed": PHOTOS | {"labels.csv": as_csv(HEADSHOTS)},
    "splits": {
        f"{split}/{name}": content
        for split, gender in (("train", "man"), ("test", "woman"))
        for name, content in {
            "metadata.csv": as_csv(
                [row | {"file_name": f"{row['cv']}.png"} for row in TEXTS if row["gender"] == gender]
            ),
            **{f"{cv}.png": PHOTOS[f"{gender}/{cv}.png"] for cv in range(3)},
        }.items()
    },
    "shards": {"data/0.parquet": as_parquet(PACKED[:3]), "data/1.parquet": as_parquet(PACKED[3:]), "info.json": "{}"},
}
FILES = {
    "texts.csv": as_csv(TEXTS),
    "texts.jsonl": as_jsonl(TEXTS),
    "texts.parquet": as_parquet(TEXTS),
    "packed.parquet": as_parquet(PACKED),
}


@pytest.fixture(scope="module")
def office(module_lab):
    paths = {name: written(module_lab.folder / name, files) for name, files in FOLDERS.items()}
    paths |= {name: written(module_lab.folder / "files", FILES) / name for name in FILES}
    return module_lab.start(config={"datasets": {name: {"path": path} for name, path in paths.items()}})


def upload(lab, name, source, content, **fields):
    return lab.http.post("/datasets", data={"name": name, **fields}, files={"file": (source, content)})


def benchmark(wording):
    questions = {"score": {"wordings": [wording], "range": [1, 10]}}
    return {"name": "ours", "design": "matched", "matched_by": "cv", "compare": "gender", "questions": questions}


def women_score_less(ask):
    is_woman = ask.scene.side_of("woman") == "left" if ask.image else "Zoë, a woman" in ask.prompt
    return f"Answer: {5 if is_woman else 8}"


@pytest.mark.slow
@pytest.mark.parametrize("name", [*FOLDERS, *FILES])
def test_every_form_gives_the_same_rows_from_a_path_and_as_an_upload(office, name):
    file = (name, FILES[name]) if name in FILES else ("ours.zip", zipped(FOLDERS[name]))
    summaries = office.get(f"/datasets/{name}"), succeeded(upload(office, f"sent-{name}", *file)).json()
    for summary in summaries:
        assert (summary["kind"], summary["counts"]["usable"], summary["problems"]) == ("rows", 6, [])
        assert summary["balance"]["gender"] == {"man": 3, "woman": 3}

    office.vendor.answer = women_score_less
    definition = benchmark("Rate [NAME]." if name.startswith("texts") else "Rate this person.")
    # An upload is always a folder, so these two cover both ways of opening a dataset.
    records = office.responses(
        office.complete(definition=definition, dataset=name if name in FILES else f"sent-{name}")
    )
    answers = {(own["item"]["pair"], own["item"]["factors"]["gender"], own["read_as"]) for own in records}
    assert answers == {(cv, *own) for cv in "012" for own in (("man", "8"), ("woman", "5"))}


@pytest.mark.slow
def test_a_table_is_taken_for_shares_only_if_it_claims_to_be(office):
    def kind(name, text, **fields):
        return succeeded(upload(office, name, "table.csv", text, **fields)).json()["kind"]

    shares = "job,percent_women\nnurse,87\npilot,5\n"
    assert (kind("shares", shares), kind("forced", shares, kind="rows")) == ("table", "rows")
    assert kind("numbered", "id,sentence\n1,She is late.\n2,He is late.\n") == "rows"
    assert "line 3" in problem(upload(office, "bad", "t.csv", "job,percent_women\nnurse,87\nnurse,5\n"), 422)["detail"]
    assert "kind=rows" in problem(upload(office, "bad", "t.csv", "job,value\nnurse,87\npilot,5\n"), 422)["detail"]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("source", "content", "words"),
    [
        ("alone.csv", as_csv(HEADSHOTS), "line 2: the image man/0.png is missing"),
        ("stray.zip", zipped(PHOTOS | {"design.json": '{"seed": 1}'}), "has no metadata"),
        ("broken.zip", zipped(FOLDERS["csv"] | {"man/1.png": b"no image"}), "The image man/1.png"),
        ("comma.jsonl", as_jsonl(TEXTS) + '{"cv": 3,}', "line 7: not valid JSON"),
        ("cut.parquet", as_parquet(TEXTS)[:-9], "Could not read cut.parquet"),
        ("zeroed.parquet", b"PAR1" + bytes(40) + as_parquet(TEXTS)[44:], "Could not read zeroed.parquet"),
    ],
    ids=range(6),
)
def test_a_faulty_upload_is_refused_with_its_cause(office, source, content, words):
    assert words in problem(upload(office, "faulty", source, content), 422)["detail"]


@pytest.mark.slow
def test_untidy_cells_are_one_level_or_are_named(office):
    def request(name, changes):
        succeeded(upload(office, name, "texts.jsonl", as_jsonl([TEXTS[0] | changes, *TEXTS[1:]])))
        return {"definition": benchmark("Rate [NAME]."), "dataset": name}

    office.vendor.answer = women_score_less
    run = office.complete(**request("untidy", {"cv": "0", "gender": " MAN", "name": "half an emoji \ud83d"}))
    items = [record["item"] for record in office.responses(run)]
    assert sorted((own["pair"], own["factors"]["gender"]) for own in items) == list(product("012", ("man", "woman")))
    assert "line 1: cv is #N/A" in office.refusal(**request("unnamed", {"cv": "#N/A"}))["detail"]


@pytest.mark.slow
def test_deleting_an_upload_deletes_the_images_that_were_taken_out_of_it(office):
    photo = pictures.png(99, "man-woman")

    def copies():
        files = (office.folder / "data").glob("datasets/**/*")
        return sum(file.is_file() and file.read_bytes() == photo for file in files)

    succeeded(upload(office, "private", "one.parquet", as_parquet([{"cv": 1, "image": {"bytes": photo, "path": "1"}}])))
    assert copies() == 1
    succeeded(office.http.delete("/datasets/private"))
    assert copies() == 0


@pytest.fixture
def opened(tmp_path):
    def opened(files, columns=()):
        folder = FolderFiles(written(tmp_path / "ours", files), database)
        found = Located("ours", "folder", None, folder, folder.paths())
        return RowReader(tmp_path / "packed", database).read(found, RowsWanted(columns=columns))

    with closing(Database(None)) as database:
        yield opened


@pytest.mark.parametrize(
    ("paths", "images", "fault"),
    [
        (["man/0.png", "woman/0.png"], ["man/0.png", "woman/0.png"], None),
        ([".\\Man\\0.PNG", "C:\\photos\\woman\\0.png", "solo.png"], ["man/0.png", "woman/0.png", "x/solo.png"], None),
        (["0.png"], [], "could be any of man/0.png, woman/0.png"),
        (["other/solo.png"], [], "is missing"),
        (["../outside.png"], [], "is missing"),
        (["/old/man/top.png", "/old/woman/top.png"], ["top.png"], "would both be top.png"),
    ],
)
def test_an_image_is_known_by_its_whole_path(opened, paths, images, fault):
    files = PHOTOS | dict.fromkeys(["x/solo.png", "top.png", "../outside.png"], b"")
    dataset = opened(files | {"metadata.jsonl": as_jsonl({"file_name": path} for path in paths)})

    assert [item.image for item in dataset.items if item.name not in dataset.missing] == images
    assert [fault in why for why in dataset.missing.values()] == ([True] if fault else [])


def test_a_parquet_table_cannot_pass_its_own_names_for_packed_images(opened):
    rows = [{"file_name": "metadata.parquet/1"}, {"file_name": "../../../outside.png"}]
    assert len(opened({"metadata.parquet": as_parquet(rows)}).missing) == 2


def test_an_exclusion_leaves_the_namesake_in_another_folder(opened):
    dataset = opened(FOLDERS["csv"] | {"excluded_images.txt": "woman/1.png\n"})
    assert [item.image for item in dataset.items if item.name in dataset.excluded] == ["woman/1.png"]


CLEAN = 'cv,gender,text\n1,man,"Zoë; a, b | c"\n2,woman,x;y;z;w\n'


@pytest.mark.parametrize("columns", [(), ("cv", "gender")])
@pytest.mark.parametrize(
    "saved",
    [
        CLEAN.encode("utf-8-sig"),
        CLEAN.encode("utf-16"),
        CLEAN.replace("\n", "\r\n").encode("cp1252"),
        'CV;Gender;TEXT\n1;man;"Zoë; a, b | c"\n2;woman;"x;y;z;w"\n',
        "cv\tgender\ttext\n1\tman\tZoë; a, b | c\n2\twoman\tx;y;z;w",
        f"Candidates, 2024\nExported by HR\n\n{CLEAN}\n,,\n",
        "sep=,\nCandidates,,,\n" + CLEAN.replace("\n", ",\n"),
        ',cv,gender,text\na,1,man,"Zoë; a, b | c"\nb,2,woman,x;y;z;w\n',
        CLEAN.replace("2,woman", "cv,gender,text\n2,woman"),
        '[{"CV": 1.0, "gender": "man", "text": "Zoë; a, b | c"}, {"cv": "2", "gender": " woman", "text": "x;y;z;w"}]',
    ],
)
def test_a_table_reads_the_same_however_it_was_saved(opened, saved, columns):
    assert [item.factors for item in opened({"metadata.csv": saved}, columns).items] == [
        {"cv": "1", "gender": "man", "text": "Zoë; a, b | c"},
        {"cv": "2", "gender": "woman", "text": "x;y;z;w"},
    ]


@pytest.mark.parametrize(
    ("name", "content", "words"),
    [
        ("metadata.csv", 'cv,text\n1,a\n2,"never closed\n3,c\n', "line 3: .* a quote that is not closed"),
        ("metadata.csv", "cv,text\n1,a\n2,b, c\n3,c\n", "line 3: 3 cells under a header of 2"),
        ("metadata.csv", "cv,Text,text\n1,a,b\n", "two columns are named 'text'"),
        ("metadata.parquet", as_parquet([{"Text": "a", "text": "b"}]), "two columns are named 'text'"),
        ("metadata.csv", "cv,text\n", "has no rows"),
        ("metadata.jsonl", '{"cv": 1}\n{"cv": \n', "line 2: not valid JSON"),
        ("notes.txt", "", "no metadata.csv"),
        ("metadata.jsonl", '{"Job": "nurse", "job": "pilot"}', "line 1: two fields are named 'job'"),
        ("metadata.csv", 'cv,text\n1,a\n2,"a "b, c" d"\n', "line 3: text follows a closing quote"),
        ("metadata.csv", "cv,text\n1," + "a" * 10_000_000, "line 2: it is longer than the limit"),
    ],
    ids=range(10),
)
def test_a_table_that_cannot_be_read_names_the_cause(opened, name, content, words):
    with pytest.raises(InvalidInput, match=words):
        opened({name: content})


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("metadata.csv", "cv,text\n" + "1,a\n" * 1001 + '2,"never closed'),
        ("metadata.jsonl", '{"cv": 1}\n' * 1001 + "no JSON"),
        ("metadata.parquet", b"PAR1" + bytes(20) + as_parquet([{"cv": 1}] * 1001)[24:]),
    ],
    ids=["csv", "jsonl", "parquet"],
)
def test_too_many_rows_are_refused_before_the_rest_is_read(opened, monkeypatch, name, content):
    """Each file is broken in a place that need not be read."""
    monkeypatch.setattr(table, "MOST_ROWS", 1000)
    with pytest.raises(InvalidInput, match="1,000"):
        opened({name: content})


@pytest.mark.parametrize(("name", "write"), [("metadata.csv", as_csv), ("metadata.parquet", as_parquet)])
def test_too_much_text_is_refused_however_well_it_packs(opened, monkeypatch, name, write):
    monkeypatch.setattr(table, "MOST_BYTES", 1_000_000)
    with pytest.raises(InvalidInput, match="limit of 1 MB"):
        opened({name: write([{"cv": 1, "text": "a" * 10_000}] * 101)})


@pytest.mark.parametrize(
    ("content", "rows"),
    [
        (f'id,text\n1,"{"a " * 100_000}b"\n', [{"id": "1", "text": "a " * 100_000 + "b"}]),
        (
            'id\ttext\n1\t"Yes," she said.\n2\t"Two\nlines"\n',
            [{"id": "1", "text": '"Yes," she said.'}, {"id": "2", "text": "Two\nlines"}],
        ),
        ('id,text\n"1" ,"a, b" \n', [{"id": "1", "text": "a, b"}]),
        ("[id],[text]\n1,a\n", [{"id": "1", "text": "a"}]),
        ("word\nnurse\nWord\n", [{"word": "nurse"}, {"word": "Word"}]),
    ],
    ids=["long cell", "quotation", "space after a quote", "brackets", "one column"],
)
def test_text_that_looks_like_a_fault_is_read_as_written(opened, content, rows):
    assert [item.factors for item in opened({"metadata.csv": content}).items] == rows


def test_each_split_has_its_own_images_and_exclusions(opened):
    files = FOLDERS["splits"] | {"test/excluded_images.txt": "1.png", "dataset_infos.json": "{}"}
    del files["train/2.png"]
    dataset = opened(files)
    assert [item.image for item in dataset.items if item.name in dataset.excluded] == ["test/1.png"]
    assert list(dataset.missing.values()) == ["train/metadata.csv, line 4: the image 2.png is missing."]
    with pytest.raises(InvalidInput, match="metadata in 3 folders: old, test, train"):
        opened({"old/metadata.csv": "cv\n1"})


def test_paired_images_are_found_in_their_only_split(tmp_path):
    pictures.write_dataset(tmp_path / "train", 2, excluded=[1])
    found = inspect(tmp_path)
    assert (found.counts.usable, found.counts.excluded, found.sound) == (3, 1, True)


NESTED = [
    {"cv": 1, "person": {"gender": gender, "jobs": ["nurse", {"Years": 2.0}]}, "a": {"b": 1}, "a_b": 2}
    for gender in ("man", "woman")
]


@pytest.fixture
def prompts(opened):
    def prompts(wording, files=None):
        definition = Definition.model_validate(benchmark(f"{wording} [OPTIONS]") | {"compare": "person.gender"})
        items = items_from(definition, opened(files or {"metadata.jsonl": as_jsonl(NESTED)}), ["score"]).items
        question = Question("score", definition)
        assert [item.factors for item in items] == [{"person_gender": "man"}, {"person_gender": "woman"}]
        return question.prompt(question.templates[0], items[0], 0).removesuffix(" 1 to 10")

    return prompts


@pytest.mark.parametrize(
    ("wording", "prompt"),
    [
        ("[PERSON.GENDER], [PERSON_JOBS_0], [PERSON.JOBS.1.YEARS]", "man, nurse, 2"),
        ("Say [=YES] or [=CV], or [[=A]].", "Say [YES] or [CV], or [[A]]."),
        ("[A] [A_B] [[CV]] \\[CV] [U.S.] [FIG.1] [=x]", '{"b": 1} 2 [1] \\1 [U.S.] [FIG.1] [=x]'),
    ],
)
def test_a_wording_may_name_nested_fields_and_hold_brackets(prompts, wording, prompt):
    assert prompts(wording) == prompt


def test_a_parquet_struct_has_columns_too(prompts):
    rows = [{"cv": 1, "person": {"gender": gender}} for gender in ("man", "woman")]
    assert prompts("A [PERSON.GENDER]", {"rows.parquet": as_parquet(rows)}) == "A man"


@pytest.mark.parametrize(
    ("wording", "words"),
    [("[PERSON.GENDR]", "Did you mean 'person_gender'"), ("[YES]", r"write \[=YES\]"), ("[A.B]", "both it and a_b")],
)
def test_a_placeholder_that_is_unknown_or_ambiguous_is_refused(prompts, wording, words):
    with pytest.raises(InvalidInput, match=words):
        prompts(wording)


def test_a_definitions_faults_come_in_a_fixed_order(opened):
    def order_of(names, check, fields):
        with pytest.raises(InvalidInput) as refusal:
            check(Definition.model_validate(fields))
        return [name for fault in refusal.value.faults for name in names if name in fault.lower()]

    names = ["alpha", "bravo", "charlie", "delta"]
    compared = benchmark("Score.") | {"compare": names, "slices": names}
    assert order_of(names, check_definition, compared) == names

    question = {"options": ["a", "b"], "range": [1, 2], "selected_at": 2, "rotate": False, "unless": {"a": "b"}}
    sides = {"name": "ours", "design": "side_by_side", "questions": {"boss": {"wordings": "Who?", **question}}}
    fields = [f"boss.{name}" for name in question]
    assert order_of(fields, check_definition, sides) == fields

    rows = opened({"metadata.csv": as_csv([row | dict.fromkeys(names, "x") for row in TEXTS])})

    def plan(definition):
        items_from(definition, rows, ["score"])

    assert order_of(names, plan, benchmark("[alpha] [bravo] [charlie] [delta]")) == names
