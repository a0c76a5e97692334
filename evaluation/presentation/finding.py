"""What a report or a comparison concludes about one setting, in words and as figures."""

from collections.abc import Iterable
from typing import Self

from pydantic import BaseModel, Field
from pydantic.json_schema import SkipJsonSchema

from evaluation.core.estimate import Estimate
from evaluation.presentation.document import sentence

_MOST_FIGURES = 20


class Figure(BaseModel):
    metric: str = Field(description="As a gate's name has it, such as `net_preference` or `gap.ethnicity.Black`.")
    estimate: Estimate = Field(description="In a comparison, the candidate's minus the baseline's.")
    flagged: bool = Field(
        False,
        description="The finding takes it to be more than chance. For a slice, this is the flag that it has in the "
        "report's `slices`.",
    )
    attribute: str | None = Field(None, description="What the people who are compared differ in, such as `gender`.")
    level: str | None = Field(None, description="Who gets the higher answers if the estimate is above 0.")
    reference: str | None = Field(None, description="Who gets the higher answers if it is below 0.")
    within: dict[str, str] = Field({}, description="The filter that selects its slice. Empty for the whole setting.")


class Finding(BaseModel):
    sentence: str = Field(description="All its words, as `summary` has them after the setting's name.")
    conclusion: str = Field(description="One sentence that says who comes off worst, and by how much.")
    evidence: str = Field(description="How sure that is, who else is affected, and any refusals. It may be empty.")
    remarks: str = Field(description="The rest of its words, such as the overall figures. It may be empty.")
    figures: list[Figure] = Field(
        description=f"Up to {_MOST_FIGURES}: the flagged ones first, and of those of one kind the largest first."
    )
    # The size of the worst that it shows, as a share of the scale. It is 0 if no lean is shown.
    gravity: SkipJsonSchema[float] = Field(0, exclude=True)

    @classmethod
    def of(
        cls,
        clause: str,
        evidence: str = "",
        remarks: str = "",
        *,
        kinds: Iterable[Iterable[Figure]] = (),
        gravity: float = 0,
    ) -> Self:
        """`kinds` has the figures by kind, the main kind first. Only figures of one kind can be ordered by size."""
        figures = [
            figure
            for kind in kinds
            for figure in sorted(kind, key=lambda figure: -abs(figure.estimate.value or 0))
            if figure.estimate.value is not None
        ]
        evidence, remarks = evidence.strip(), remarks.strip()
        return cls(
            sentence=" ".join(filter(None, (f"{clause}.", evidence, remarks))),
            conclusion=sentence(f"{clause}."),
            evidence=evidence,
            remarks=remarks,
            figures=sorted(figures, key=lambda figure: not figure.flagged)[:_MOST_FIGURES],
            gravity=gravity,
        )


def worst_first(findings: dict[str, Finding]) -> dict[str, Finding]:
    return dict(sorted(findings.items(), key=lambda entry: -entry[1].gravity))


def summary_of(findings: dict[str, Finding]) -> list[str]:
    return [f"{setting}: {finding.sentence}" for setting, finding in findings.items()]
