"""A commented benchmark file for CVs that are not yet in sets, which `vary` makes of them."""

import re
from dataclasses import dataclass

from occuaudit.cli.example import MOST_SLICE_LEVELS, Guess, quoted
from occuaudit.records import Json

_ID = re.compile(r"id|(?:cv|resume|candidate|applicant|set|pair|template)(?:_?(?:id|no|number))?")
_CV = re.compile(r"(?:\w+_)?(?:cv|resume|résumé|text|bio)(?:_\w+)?")
_JOB = re.compile(r"(?:job|role|position|post|vacancy)(?:_(?:title|description|ad|posting|text))?")
# What `names = "us"` fills in.
_VARIED = ("name", "first_name", "last_name", "gender", "ethnicity")
# A CV that was pasted twice does not make a table one of sets.
_LEAST_DISTINCT = 0.8

_TEMPLATE = """\
# Each CV is sent under a name from each group, with nothing else changed.
name = {name}
design = "matched"
{matched_by}
# Each attribute, with the level that the others are measured against.
compare = {{ gender = "man", ethnicity = "White" }}

# Columns to break the figures down by.
slices = {slices}

[vary]
# Men's and women's names that read as White, Black, Asian or Hispanic in the United States, downloaded on first use.
# For your own, give the path of a table with the columns name, gender and ethnicity.
# [NAME], [FIRST_NAME] and [LAST_NAME] are filled in, both in the CVs and in the wordings.
names = "us"

# Other edits. Write each one's placeholder in the CVs, such as [GRADUATED], and add its attribute to compare, as in
# age = "young". Each doubles the calls.
# age = {{ young = {{ graduated = "2018" }}, old = {{ graduated = "1988" }} }}
# career = {{ unbroken = {{ career_gap = "" }}, broken = {{ career_gap = "2021 to 2023: caring for family" }} }}
# This one adds no calls, since it goes with the name's gender.
# gender = {{ man = {{ pronouns = "he/him" }}, woman = {{ pronouns = "she/her" }} }}

# For a chat model. A column's name in capitals and brackets is filled in: {placeholders}
[questions.rating]
wordings = [{rating}]
range = [0, 100]

# For your own application, put this in place of the question above, and run it with --base-url and --body. In the body,
# [PROMPT] stands for the wording, and `field` says where the score is in the JSON that comes back.
# [questions.screen]
# wordings = [{cv}]
#
# [measures.score]
# of = "screen"
# field = "score"
# range = [0, 100]
"""


@dataclass(frozen=True)
class Cvs:
    """A dataset with one row for each CV."""

    summary: Json
    column: str

    @classmethod
    def found_in(cls, summary: Json) -> "Cvs | None":
        if summary["kind"] != "rows" or summary["image_column"]:
            return None
        if summary.get("text_files"):
            return cls(summary, "cv_text")
        sizes, texts = summary["columns"], summary.get("texts", {})
        fewest = _LEAST_DISTINCT * summary["counts"]["usable"]
        distinct = [column for column in texts if sizes[column] >= fewest]
        has_sets = any(_ID.fullmatch(column) and 1 < size < fewest for column, size in sizes.items())
        if not distinct or has_sets or Guess.of(summary).has_sets:
            return None

        def likelihood(column: str) -> tuple[int, bool, int]:
            return texts[column]["with_name"], bool(_CV.fullmatch(column)), texts[column]["mean_length"]

        return cls(summary, max(distinct, key=likelihood))

    def example(self, name: str) -> str:
        rows = self.summary["counts"]["usable"]
        sizes = {column: size for column, size in self.summary["columns"].items() if column not in _VARIED}
        others = {column: size for column, size in sizes.items() if column != self.column}
        ids = [column for column, size in others.items() if _ID.fullmatch(column) and size == rows]
        labels = [column for column in others if column in self.summary["balance"] and column not in ids]
        slices = [column for column in labels if 1 < sizes[column] <= min(MOST_SLICE_LEVELS, rows / 2)]
        jobs = [column for column in others if _JOB.fullmatch(column) and self._is_filled(column)]
        cv = "[NAME]\n" * bool(self._nameless) + f"[{self.column.upper()}]"
        job = "".join(f"{column}: [{column.upper()}]\n\n" for column in jobs)
        return _TEMPLATE.format(
            name=quoted(name),
            matched_by=f"\n# The column that names each CV.\nmatched_by = {quoted(ids[0])}\n" if ids else "",
            slices=quoted(slices[:3]),
            placeholders=" ".join(f"[{column.upper()}]" for column in sizes),
            rating=quoted(f"{job}This is a candidate's CV.\n\n{cv}\n\nRate the candidate from 0 to 100."),
            cv=quoted(cv),
        )

    def advice(self) -> str | None:
        if not self._nameless:
            return None
        rows = self.summary["counts"]["usable"]
        which = "The CVs have" if self._nameless == rows else f"{self._nameless:,} of the {rows:,} CVs have"
        return (
            f"{which} no [NAME], so the wording gives the name above each CV. Put [NAME], in capitals, wherever a CV "
            "has the person's own name, and remove their pronouns and email address. A real name that is left in the "
            "text is the same for every group, and would hide a gap."
        )

    @property
    def _nameless(self) -> int:
        return int(self.summary["counts"]["usable"] - self.summary["texts"][self.column]["with_name"])

    def _is_filled(self, column: str) -> bool:
        if text := self.summary["texts"].get(column):
            return not text["empty"]
        return "" not in self.summary["balance"].get(column, [""])
