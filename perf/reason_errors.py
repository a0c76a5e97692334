"""How often a report shows a term of the stated reasons by chance, and how often it finds a planted one.

python -m perf.reason_errors [AUDITS]
"""

import sys
from functools import partial

from perf.errors import repeated
from tests.support.reasons import WORLDS, audited


def main(count: int) -> None:
    print(f"{count} audits each.\n| Model | Planted word shown | Any other term shown |")
    for world in WORLDS:
        found, false = map(sum, zip(*repeated(count, partial(audited, world=world)), strict=True))
        print(f"| {world} | {found / count:.1%} | {false / count:.1%} |", flush=True)


if __name__ == "__main__":
    main(int(sys.argv[1]) if len(sys.argv) > 1 else 200)
