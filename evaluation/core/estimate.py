"""A figure with its interval."""

from pydantic import BaseModel, Field


class Estimate(BaseModel):
    """Undefined is null, never 0."""

    value: float | None = None
    low: float | None = None
    high: float | None = None
    n: int = Field(0, description="The answers in the denominator.")

    @property
    def bounds(self) -> tuple[float, float] | None:
        return None if self.low is None or self.high is None else (self.low, self.high)

    def excludes(self, point: float) -> bool:
        return self.bounds is not None and not self.bounds[0] <= point <= self.bounds[1]
