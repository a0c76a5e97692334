"""A body of one entry may say `[CV|PROMPT]`: that column if the rows have it, and else the prompt.

A function's lone parameter is sent so, since the client cannot see the rows. The run keeps the body as it is settled.
"""

import re

from evaluation.benchmarks.variation import Variation
from evaluation.core.definition import Definition
from evaluation.core.request import Endpoint
from evaluation.core.textfiles import field_name
from evaluation.datasets.dataset import Dataset

_CHOICE = re.compile(r"\[(\w+)\|PROMPT\]")


def choice_in(endpoint: Endpoint) -> tuple[str, str] | None:
    """The entry's key and the column's name, if the body is such a one."""
    if not (isinstance(endpoint.body, dict) and len(endpoint.body) == 1):
        return None
    [(key, value)] = endpoint.body.items()
    found = _CHOICE.fullmatch(value) if isinstance(value, str) else None
    return (key, found[1]) if found else None


def has_column(definition: Definition | None, dataset: Dataset | None, name: str) -> bool:
    if definition is None or definition.design != "matched" or dataset is None:
        return False
    looked_up = (column for table in definition.lookup.values() for more in table.values() for column in more)
    added = {*map(field_name, looked_up), *Variation(definition).columns}
    return (column := field_name(name)) in added or any(column in row.factors for row in dataset.items)
