"""People's means in a random sample of the sets, made more exact by a judge's in all of them.

Whatever the judge says, its mean over all the sets minus that over the drawn ones is 0 on average. So adding a multiple
of that difference brings no bias, and takes away the luck of the draw as far as the judge sees it.
"""

from dataclasses import replace

import numpy

from evaluation.statistics.clustered import SetMeans
from evaluation.statistics.intervals import Array, divided

# With fewer, the weight would fit the sample's noise, and the interval would be too narrow.
_FEWEST_SETS = 10
# A variance below this comes from rounding.
_NO_VARIANCE = 1e-20


def corrected(people: SetMeans, in_drawn: SetMeans, in_all: SetMeans, *, worst_case: bool) -> list[SetMeans]:
    """The terms of people + λ (in_all − in_drawn), where the last two are the judge's. All have the same clusters."""
    weights, centres, owners = _weights(people, in_drawn, in_all), numpy.nan_to_num(in_all.values), people.owners
    nothing = numpy.zeros(len(weights))

    def control(judged: SetMeans) -> SetMeans:
        """Centred, so that its pseudo-sets at 0 move nothing. Without a weight, it must leave the figure defined."""
        return SetMeans(
            totals=weights[owners] * (judged.totals - centres[owners] * judged.sizes),
            sizes=numpy.where(weights[owners] > 0, judged.sizes, people.sizes),
            owners=owners,
            answers=nothing,
            limits=(0, 0),
            sample=people.sample,
            seen=(nothing, nothing),
            is_control=True,
        )

    added = control(in_all)
    # The most that the judge moves any one set's part in the figure.
    furthest = nothing.copy()
    numpy.maximum.at(furthest, owners, numpy.nan_to_num(abs(divided(added.totals, added.sizes))))
    if not worst_case:
        # Short of the worst case, people see nothing in such a set. They do not see the opposite.
        low, high = people.seen if people.seen and people.step is not None else people.limits
        furthest = numpy.maximum(0, furthest - (high - low) / 2)
    return [replace(people, further=furthest), added, -control(in_drawn)]


def _weights(people: SetMeans, in_drawn: SetMeans, in_all: SetMeans) -> Array:
    """For each mean, the λ between 0 and 1 that leaves the least variance among the drawn sets."""
    theirs, judged = _pulls(people), _pulls(in_drawn)
    covariances, variances = people.summed(theirs * judged), people.summed(judged**2)
    enough = people.summed(people.sizes * in_drawn.sizes > 0) >= _FEWEST_SETS
    helps = enough & (variances > _NO_VARIANCE) & (in_all.clusters > in_drawn.clusters)
    return numpy.where(helps, numpy.clip(divided(covariances, variances), 0, 1), 0)


def _pulls(means: SetMeans) -> Array:
    residuals = means.totals - means.values[means.owners] * means.sizes
    return numpy.nan_to_num(divided(residuals, means.summed(means.sizes)[means.owners]))
