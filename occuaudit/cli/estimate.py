"""The command that says what a run or an audit would take."""

from occuaudit.cli.commands import JsonOrText
from occuaudit.cli.request import Asked, is_audit
from occuaudit.cli.terminal import say, show_table
from occuaudit.cli.wording import each_in_options, plus_minus, subject_of
from occuaudit.records import Json


def estimate(asked: Asked) -> JsonOrText:
    """Show the calls, cost and time of a run or an audit. No model is called."""
    with asked.prepared() as (client, request):
        found = client.audits.estimate(request) if is_audit(request) else client.estimate(request)
    yield found
    runs, cost, seconds = found.get("runs", [found]), found["cost_usd"], found["seconds"]
    # An application counts no tokens, and its price is by the call.
    has_tokens = found["input_tokens"] or found["output_tokens"]
    most = "" if cost is None or not has_tokens else f", or ${found['max_cost_usd']:.2f} if every reply ran to its cap"
    rows = [
        ("Cached", f"{found['cache_hits']:,}"),
        *([("Tokens", f"{found['input_tokens']:,} in, {found['output_tokens']:,} out")] if has_tokens else []),
        ("Cost", _dollars(cost) + most),
    ]
    if found["batch_cost_usd"] is not None:
        is_batch = any(run["request"]["batch"] for run in runs)
        name, other = ("Without --batch", "live_cost_usd") if is_batch else ("With --batch", "batch_cost_usd")
        rows.append((name, _dollars(found[other])))
    rows.append(("Time", "unknown" if seconds is None else f"{seconds / 60:.1f} minutes"))
    widths = dict.fromkeys((name, width) for run in runs for name, width in run["interval_width"].items() if width)
    show_table(
        ("Calls", _calls(found)),
        [*rows, *((f"Interval, {name}", f"about {plus_minus(width)}") for name, width in widths)],
    )
    if is_audit(request):
        print()
        show_table(
            ("Model", "Benchmark", "Calls", "Cost"),
            [
                (subject_of(run["request"]), run["request"]["benchmark"], _calls(run), _dollars(run["cost_usd"]))
                for run in runs
            ],
        )
    for warning in each_in_options(runs, "warnings"):
        say(f"Warning: {warning}")
    say("\n".join(each_in_options((found, *runs), "assumptions")))


def _calls(found: Json) -> str:
    fewest, most = found["fewest_calls"], found["calls"]
    return f"{most:,}" if fewest == most else f"{fewest:,} to {most:,}"


def _dollars(cost: float | None) -> str:
    return "price unknown" if cost is None else f"${cost:.2f}"
