"""The test behind `stop_early`, which follows the gates cluster by cluster. docs/gates.md has the method."""

from evaluation.gates.sequential.part import SequentialDecision
from evaluation.gates.sequential.run import SequentialTest, replay

__all__ = ["SequentialDecision", "SequentialTest", "replay"]
