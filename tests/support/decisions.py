"""Tables of real decisions, and sending them."""

import html
import json
import re

from tests.support.hiring import as_csv
from tests.support.lab import problem, succeeded

COLUMNS = {"compare": "sex", "selected": "hired"}


def people(*groups, **columns):
    """Each group is its sex, its size and how many are hired, and may end with more cells."""
    return [
        {"sex": sex, "hired": "yes" if number < hired else "no", **columns, **(more[0] if more else {})}
        for sex, size, hired, *more in groups
        for number in range(size)
    ]


def send(lab, table, name="people.csv", **fields):
    content = as_csv(table) if isinstance(table, list) else table
    usual = {} if fields.keys() & {"definition", "benchmark"} else COLUMNS
    data = {
        field: json.dumps(value) if isinstance(value, dict | list) else str(value)
        for field, value in (usual | fields).items()
        if value is not None
    }
    return lab.http.post("/runs/import", data=data, files={"decisions": (name, content)})


def audited(lab, table, name="people.csv", **fields):
    run = succeeded(send(lab, table, name, **fields)).json()
    assert run["status"] == "completed", run["reason"]
    return run


def results_of(lab, table, setting="selected", name="people.csv", **fields):
    return lab.report(audited(lab, table, name, **fields))["settings"][setting]


def refusal(lab, table, name="people.csv", **fields):
    """All the words of the problem."""
    body = problem(send(lab, table, name, **fields), 422)
    return " ".join([body["detail"], *body.get("errors", ())])


def figures(results, metric, attribute="sex"):
    rows = results["slices"][attribute] if "," in attribute else results["attributes"][attribute]["levels"]
    return {row["level"]: row["metrics"][metric]["value"] for row in rows}


def summary_of(lab, run, **query):
    return succeeded(lab.http.get(f"/runs/{run['id']}/report", params={"format": "nyc", **query})).text


def words_of(page):
    return " ".join(html.unescape(re.sub(r"<.*?>", " ", page.partition("<main>")[2])).split())


def tables_of(page):
    """Each as its rows of cells, with the header first."""
    rows = (re.findall(r"<tr>(.*?)</tr>", table, re.DOTALL) for table in page.split("<table>")[1:])
    return [
        [list(map(html.unescape, re.findall(r"<t[hd].*?>(.*?)</t[hd]>", row, re.DOTALL))) for row in own]
        for own in rows
    ]
