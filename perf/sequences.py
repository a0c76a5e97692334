"""Long random sequences of runs, batches, audits, schedules, kills and restores, under budgets and a cap.

    python -m perf.sequences [SEQUENCES] [SEED]

The long form of tests/operations/test_any_sequence.py. It stops at the first broken rule, and prints the steps.
"""

import os
import sys

from tests.support.busy_service import exercise
from tests.support.lab import KEY

if __name__ == "__main__":
    os.environ["SIMULATED_KEY"] = KEY
    sequences, seed = int(sys.argv[1]) if sys.argv[1:] else 100, int(sys.argv[2]) if sys.argv[2:] else 1
    for step, times in sorted(exercise(sequences, 60, seed).items()):
        print(f"{step}: {times:,}")
