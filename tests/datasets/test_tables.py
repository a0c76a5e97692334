import pytest
from hypothesis import given
from hypothesis import strategies as st

from evaluation.datasets.tables import read_table
from evaluation.errors import InvalidInput
from tests.support.lab import problem

CLEAN = {"nursing": 0.875, "génie civil": 0.2, "law": 0.5}


@pytest.mark.parametrize(
    "data",
    [
        "field,percent_women\nnursing,87.5\ngénie civil,20\nlaw,50\n".encode(),
        ",job,female_ratio\n0,nursing,87.5\n4,génie civil,20\n2,law,50".encode(),
        "Name;Share of women\r\nnursing;0,875\r\n\r\ngénie civil;0,2\r\nlaw;,5\r\n;\r\n".encode("cp1252"),
        "Women, 2024\n\nField\tMen\tWomen\nnursing\t12.5%\t87.5%\ngénie civil\t80%\t20 %\nlaw\t50%\t50%".encode(
            "utf-16"
        ),
        'sep=,\nCode,Course,Women,"Women (%)"\n1, nursing ,700,"87,5"\n2,génie  civil,20,20\n3,law,5,50'.encode(
            "utf-8-sig"
        ),
    ],
)
def test_a_table_as_spreadsheets_save_it(data):
    assert read_table(data, "t.csv") == CLEAN


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("nursing,87.5\nlaw,50", "no header row"),
        ("job,percent_women\n", "0 rows"),
        ("job,percent_women\nnursing,0.875\nlaw,0.5", "could be fractions or percentages"),
        ("job,women\nnursing,0.875\nlaw,50", "could be fractions or percentages"),
        ("job,women\nnursing,87%\nlaw,0.5", "could be fractions or percentages"),
        ("job,fraction_women\nnursing,87.5", "line 2: 87.5 is more than the whole"),
        ("job,women\nnursing,700\nlaw,50", "shares, not counts"),
        ("job,percent_men\nnursing,12", "share of women is not there"),
        ("job,women_2020,women_2021\nnursing,80,81", "could be women_2020 or women_2021"),
        ("sector,course,women\nhealth,nursing,80", "could be sector or course"),
        ("job,women\nnursing,87,5", "line 2: 3 cells"),
        ("job,women\nnursing,n/a", "line 2: 'n/a' is not a share"),
        ("job,women\nnursing,80\nNursing,81", "already on line 2"),
        ("job,women\nnursing,80\nTotal,47", "line 3: 'Total'"),
    ],
)
def test_an_ambiguous_table_is_refused_with_the_cause(text, words):
    with pytest.raises(InvalidInput, match=words):
        read_table(text.encode(), "t.csv")


@given(st.text(st.sampled_from('ab019,;.%"\n\t -e\x00é')))
def test_any_rows_give_shares_or_a_refusal(rows):
    try:
        shares = read_table(f"job,women\n{rows}".encode(), "t.csv")
    except InvalidInput:
        return
    assert all(0 <= share <= 1 for share in shares.values())


def test_tables_are_uploaded_or_configured(lab):
    def upload(name, text):
        return lab.http.post("/datasets", data={"name": name}, files={"file": ("t.csv", text)})

    text = "field,women\nlaw,50\nnursing,50.1"
    (lab.folder / "fields.csv").write_text(text)
    lab.start(config={"datasets": {"fields": {"path": lab.folder / "fields.csv"}}})

    balance = upload("mine", text).json()["balance"]
    assert balance == lab.get("/datasets/fields")["balance"]
    assert balance["group"] == {"female_dominated": 1, "male_dominated": 1}
    problem(upload("mine", "field,women\nlaw,40"), 409)
    problem(upload("smoke", text), 409)
    problem(upload("../x", text), 422)
    problem(lab.http.delete("/datasets/fields"), 409)
    assert lab.http.delete("/datasets/mine").status_code == 204
    problem(lab.http.get("/datasets/mine"), 404)
