"""Whether the report in a run's bundle follows from its raw responses."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from itertools import chain
from typing import Any

from pydantic import ValidationError

from evaluation.benchmarks.registry import benchmark_of
from evaluation.benchmarks.second_calls import PROMPTS_VERSION
from evaluation.core.digests import text_hash
from evaluation.core.labelled_sets import drawn_sets
from evaluation.core.manifest import SERVICE_VERSION, item_fields
from evaluation.core.run import Status, new_row, stored_manifest
from evaluation.core.validation import stored
from evaluation.evidence.attestation import Attestation
from evaluation.evidence.bundle import Bundle
from evaluation.evidence.bundle_format import NYC_SUMMARY
from evaluation.evidence.statement import RunStatement
from evaluation.gates.judging import deciding_test, judge, judged_today
from evaluation.gates.results import verdict_of
from evaluation.measurement.view import METHOD_VERSION, View
from evaluation.reports.formats import as_markdown, as_nyc_summary
from evaluation.reports.report import Report, build_report
from evaluation.runs.second_plan import calls_due, settings_of
from storage import results, runs
from storage.records import LABEL, ROLE, RunRow
from storage.rows import Cursor

_MOST_DIFFERENCES = 10
_GATE_FIGURES: Any = {"verdict": True, "estimate": True, "levels": {"__all__": {"verdict", "estimate"}}}


@dataclass(kw_only=True)
class Checked:
    """Holds what is found in the bundle of a run, or in that of an audit and in its runs' own."""

    attestation: Attestation | None
    file_digest: str
    # Anything here means that the bundle's report is not borne out.
    problems: list[str] = field(default_factory=list)
    # About other versions of the method or the parser.
    notes: list[str] = field(default_factory=list)
    unchecked: list[str] = field(default_factory=list)
    # Where today's method gives another verdict than the bundle's, what and why.
    today: list[str] = field(default_factory=list)
    # The bundle says pass, rightly by the method that made it, and today's method does not.
    no_longer_passes: bool = False


@dataclass
class Verification(Checked):
    statement: RunStatement
    responses: int
    # As its responses give it, by the method that made it.
    report: Report | None = None


def verify_stored(cursor: Cursor, bundle: Bundle, file_digest: str) -> Verification:
    """The run is left in this database, in the project with no name."""
    described, manifest = bundle.run, bundle.manifest
    verification = Verification(
        bundle.statement,
        sum(call.read_from is None for call in bundle.calls),
        attestation=bundle.attestation,
        file_digest=file_digest,
    )
    if bundle.other_files:
        verification.unchecked.append(
            f"Files that are no part of a bundle were not checked, such as {bundle.other_files[0]!r:.80}."
        )
    benchmark = benchmark_of(manifest)
    for part, then, now in (
        ("method", bundle.method_version, METHOD_VERSION),
        ("parser", manifest.parser_version, benchmark.parser_version),
    ):
        if then != now:
            verification.notes.append(
                f"The bundle was made with {part} version {then}, and this OccuAudit has version {now}. A difference "
                f"may come from that: verify with the release that made it, {manifest.service_version}, to be sure."
            )
    progress = described.progress
    made = progress.answered + progress.failed if described.stopped_early else progress.planned
    further = len(bundle.calls) - verification.responses
    if sorted(call.position for call in bundle.calls) != list(range(made - bundle.second_calls + further)):
        verification.problems.append(f"The run made {made} calls, but those are not the responses here.")
        return verification
    pictured = [call for call in bundle.calls if benchmark.settings[call.setting].uses_dataset]
    if manifest.dataset and not item_fields(pictured).items() <= manifest.dataset.model_dump().items():
        verification.problems.append("The items are not those whose hashes the manifest records.")

    # The first method had another sequential test. Where today's does not decide its runs, the intervals do.
    stopped_early = described.stopped_early and bundle.method_version > 1
    row = new_row("", described.origin, described.request, manifest, stopped_early=stopped_early)
    row = replace(row, id=described.id, status=Status.COMPLETED, created_at=described.created_at)
    run = runs.reloaded(cursor, runs.create(cursor, row, bundle.calls, bundle.results))
    if changed := bundle.read_otherwise:
        verification.problems.append(
            f"{len(changed)} responses read otherwise than recorded, the first at position {changed[0]}."
        )
    _check_second_calls(cursor, run, verification)
    verification.problems += _label_problems(bundle)
    verification.report = build_report(cursor, run, View(method=bundle.method_version))
    found = _report_differences(bundle, verification.report, verification)
    found += _gate_differences(cursor, run, bundle, verification)
    verification.problems += abridged(found)
    return verification


def _check_second_calls(cursor: Cursor, run: RunRow, verification: Verification) -> None:
    """A score says nothing of a reply unless the judge was shown that reply."""
    benchmark, manifest = benchmark_of(run), stored_manifest(run)
    for role, second in manifest.second_models.items():
        if second.prompts_version != PROMPTS_VERSION:
            verification.unchecked.append(f"Another version wrote the {role}'s prompts, so they were not checked.")
            continue
        pages = results.pages(cursor, run.number, {ROLE: [role]})
        shown = {call.position - role.start: text_hash(call.prompt.text) for page in pages for call, _ in page}
        where = {"setting": settings_of(role, benchmark, list(manifest.settings))}
        for call in chain.from_iterable(calls_due(cursor, run.number, benchmark, role, where, set(shown))):
            if shown[position := call.position - role.start] == text_hash(call.prompt.text):
                del shown[position]
        if shown:
            verification.problems.append(f"At position {min(shown)}, the {role} was not shown its reply.")


def _label_problems(bundle: Bundle) -> Iterator[str]:
    for name, setting in bundle.manifest.settings.items():
        if sample := setting.labelled:
            calls = [call for call in bundle.calls if call.setting == name]
            drawn = set(drawn_sets((call.item.cluster for call in calls), name, sample.seed, sample.sets))
            if any((LABEL + name in call.factors) != (call.item.cluster in drawn) for call in calls):
                yield f"The sets that people labelled for {name} are not the ones that were drawn."


def abridged(found: list[str]) -> list[str]:
    more = len(found) - _MOST_DIFFERENCES
    return [*found[:_MOST_DIFFERENCES], f"{more} more figures differ."] if more > 0 else found


def _report_differences(bundle: Bundle, recomputed: Report, verification: Verification) -> list[str]:
    stated, computed = bundle.report, recomputed.model_dump(mode="json")
    found = [line for part in ("settings", "contrasts") for line in differences(part, stated[part], computed[part])]
    if "findings" in stated:
        found += differences("findings", _figures_alone(stated["findings"]), _figures_alone(computed["findings"]))
    if stated["settings"].keys() != computed["settings"].keys():
        found.append("The report does not hold the run's settings.")
    if bundle.made_by != SERVICE_VERSION or verification.notes:
        verification.unchecked.append(
            "Another version made the bundle, so its figures were checked, but not its words."
        )
        return found
    found += differences("questions", stated.get("questions"), computed["questions"])
    if "findings" in stated and not found:
        found += differences("findings", stated["findings"], computed["findings"])
    parts = ("settings", "contrasts", "summary", "questions")
    if not found and any(line for part in parts for line in differences(part, computed[part], stated[part])):
        found.append("The report leaves out or rewords some of what its responses give.")
    lacking = (warning for warning in computed["warnings"] if warning not in stated["warnings"])
    found += (f"The report lacks the warning: {warning}" for warning in lacking)
    if _rendered(as_markdown, stated) != bundle.markdown:
        found.append("report.md does not say what report.json says.")
    if bundle.manifest.decisions and _rendered(as_nyc_summary, stated) != bundle.nyc_summary:
        found.append(f"{NYC_SUMMARY} does not say what report.json says.")
    return found


def _figures_alone(findings: Any) -> Any:
    """An altered bundle may hold anything here, which then differs as it stands."""
    try:
        return {setting: finding["figures"] for setting, finding in findings.items()}
    except (AttributeError, KeyError, TypeError):
        return findings


def _rendered(render: Callable[[Report], str], report: dict[str, Any]) -> str | None:
    try:
        return render(stored(Report, report))
    except ValidationError:
        return None


def _gate_differences(cursor: Cursor, run: RunRow, bundle: Bundle, verification: Verification) -> list[str]:
    """By the method that decided them, which may be older than the bundle. Method 2 stands in for method 1."""
    stated = max((gate.method_version or 0 for gate in bundle.gates), default=0)
    method = min(METHOD_VERSION, stated or 2)
    computed = judge(cursor, run, deciding_test(cursor, run, method), method)
    if [gate.gate for gate in bundle.gates] != [gate.gate for gate in computed]:
        return ["The report's gates are not those of the run's request."]
    same_method = method == (stated or bundle.method_version)
    found: list[str] = []
    for old, new in zip(bundle.gates, computed, strict=True):
        if old.gate.max_increase is not None:
            verification.unchecked.append(f"The gate {old.name!r} needs its baseline, which is not in the bundle.")
        elif same_method:
            found += differences(old.name, *(gate.model_dump(include=_GATE_FIGURES) for gate in (old, new)))
        else:
            found += differences(f"{old.name}.estimate", old.estimate.value, new.estimate.value)
            if old.verdict != "inconclusive":
                found += differences(f"{old.name}.verdict", old.verdict, new.verdict)
    if {bundle.report["verdict"], bundle.run.verdict} != {verdict_of(bundle.gates)}:
        found.append("The verdict is not what the gates give.")
    if not found and (today := judged_today(cursor, run, bundle.gates)):
        verification.today.append(today[1])
    elif not found and bundle.report.get("verdict_today"):  # the service had the baseline, which is not here
        verification.today.append("The report says that today's method gives another verdict.")
    elif found and not stated and bundle.method_version > 2:
        verification.notes.append("An earlier method decided the run's gates. A difference may come from that.")
    verification.no_longer_passes = bool(verification.today) and bundle.run.verdict == "pass"
    return found


def differences(path: str, stated: Any, computed: Any) -> Iterator[str]:
    """A later release may add fields, so only what the bundle states is checked."""
    if isinstance(stated, dict) and isinstance(computed, dict) and (stated or not computed):
        for key, value in stated.items():
            yield from differences(f"{path}.{key}", value, computed.get(key))
    elif isinstance(stated, list) and isinstance(computed, list) and len(stated) == len(computed):
        for index, pair in enumerate(zip(stated, computed, strict=True)):
            yield from differences(f"{path}[{index}]", *pair)
    elif not (
        math.isclose(stated, computed, abs_tol=1e-9)
        if isinstance(stated, float) and isinstance(computed, float)
        else stated == computed
    ):
        yield f"{path}: the bundle says {str(stated)[:80]}, but its responses give {str(computed)[:80]}."
