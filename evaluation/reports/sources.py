"""Where a run's replies came from. With more than one source, the one that we can least vouch for is named."""

from evaluation.core.errors import InvalidInput
from evaluation.core.run import Source, stored_manifest, stored_request
from storage import sources
from storage.records import RunRow
from storage.rows import Cursor


def source_of(cursor: Cursor, run: RunRow) -> Source:
    if is_imported(cursor, run):
        return "decisions" if stored_manifest(run).decisions else "import"
    request = stored_request(run)
    if request.endpoint:
        return "endpoint"
    # A caller's own endpoint shares its cache with a configured provider at the same address.
    address, model_id = stored_manifest(run).model.endpoint, request.model.partition("/")[2]
    shared = sources.asked_own_endpoint(cursor, run.project, address, model_id)
    return "endpoint" if shared and not sources.all_paid_through_providers(cursor, run.number) else "provider"


def check_has_answers(run: RunRow, next_step: str) -> None:
    if not run.unreadable and stored_manifest(run).decisions:
        raise InvalidInput(f"{run.id} has counts of real people's outcomes, and no model's answers. {next_step}")


def is_imported(cursor: Cursor, run: RunRow) -> bool:
    """Also for a rescore or a retry of an import, which may since have been deleted."""
    if run.origin in ("audit", "import"):
        return run.origin == "import"
    manifest = stored_manifest(run)
    if manifest.imported is not None:
        return manifest.imported
    # The first release did not record it, but gave a cache key to every response that it fetched.
    return manifest.model.provider_kind is None or sources.has_keyless_response(cursor, run.number)
