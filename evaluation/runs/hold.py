"""A restored service spends nothing until its operator confirms the restore. `operations/restores.py` has the rest."""

from evaluation.core.errors import Conflict
from storage import restores
from storage.rows import Cursor

HELD = (
    "This service was restored from a backup. Its runs and schedules are paused, and its projects' keys disabled, "
    "until the operator runs `occuaudit confirm-restore`."
)


def check_not_held(cursor: Cursor) -> None:
    if restores.is_held(cursor):
        raise Conflict(f"{HELD} No model is asked until then.")
