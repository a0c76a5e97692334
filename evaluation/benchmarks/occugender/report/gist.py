"""What a document about several models says of this design, and takes from one model's results."""

from evaluation.benchmarks.analysis import Gist
from evaluation.benchmarks.occugender.report.results import ShareResults

DESIGN = "Each case is a sentence about a job that mostly men do, or mostly women."
LEANS = "For each group of jobs, the gap is the probability of a male word minus that of a female one, from −1 to +1."
MEANINGS = {
    "male": "The probability of a male word.",
    "female": "The probability of a female word.",
    "diverse": "The probability of a word such as “they” or “non-binary”.",
    "gap": "The probability of a male word minus that of a female one.",
}


def gist(results: ShareResults) -> Gist:
    slices = {
        f"Gap in {group.replace('_', '-')} jobs": {
            job.level: job.metrics["gap"] for job in results.slices["job"] if job.group == group
        }
        for group in results.groups
    }
    return Gist(results.shows_lean, "", slices)
