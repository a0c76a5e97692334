"""A column of decisions, as a setting that the measuring of matched benchmarks can take."""

from functools import cached_property

from evaluation.benchmarks.matched.questions import Question
from evaluation.core.definition import DefinedMeasure, DefinedQuestion


class ColumnQuestion(Question):
    """Nothing is asked. Its one wording is the column's heading."""

    @property
    def column(self) -> DefinedMeasure:
        return self.definition.measures[self.name]

    @cached_property
    def own(self) -> DefinedQuestion:
        return DefinedQuestion(wordings=[str(self.column.column)])

    @cached_property
    def values(self) -> list[float]:
        return [] if self.column.range else super().values or [0, 1]
