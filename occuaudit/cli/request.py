"""The options that make the request of a run or an audit, for `run` and `estimate` alike."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import product
from pathlib import Path
from typing import Annotated, Any

import httpx
import typer

from occuaudit.cli import asking, options
from occuaudit.cli.commands import ANSWERS, COST, GATES, MODEL, QUESTIONS, MadeBy
from occuaudit.cli.files import faults_located, is_document, read_document, read_value
from occuaudit.cli.names import read_names
from occuaudit.cli.options import given, option
from occuaudit.cli.terminal import refuse, stop
from occuaudit.cli.wording import place_as_option
from occuaudit.client import Client
from occuaudit.errors import Problem
from occuaudit.records import Json

_BOUNDS = ("max_abs", "min", "max", "max_increase")
_GATE_NAMES = ("metric", "setting", "attribute", "group", "each", "pooled", "largest_difference")
_AUDIT_FIELDS = ("title", "models", "run", "runs")
_OF_AN_APPLICATION = ("body", "file_field", "reply_field", "price_per_call")
# No such host can exist, and a check sends nothing to it.
_NOWHERE = "http://application.invalid"
# The request has a field of the same name and form for each of these options.
_AS_THEY_ARE = (
    "revision",
    "dataset",
    "mirror",
    "answer_mode",
    "chat_template",
    "repeats",
    "cache",
    "batch",
    "stop_early",
)


def is_audit(request: Json) -> bool:
    return "models" in request


def requests_in(whole: Json) -> list[Json]:
    return [entry for entry in whole["runs"] if isinstance(entry, dict)] if is_audit(whole) else [whole]


@dataclass
class RequestOptions(options.JudgeOptions):
    models: Annotated[
        list[str] | None,
        typer.Argument(
            metavar="MODEL...",
            help="<provider>/<model id>, or an id at --base-url. One may be a request file (.json, .toml). "
            "With --body it is any label, by default the address's host.",
        ),
    ] = None
    revision: Annotated[str | None, option(MODEL, "Which build stands behind the name.")] = None
    base_url: Annotated[
        str | None, option(MODEL, "An OpenAI-compatible server that has the model, or where --body is posted.")
    ] = None
    body: Annotated[
        Path | None, option(MODEL, "The JSON that your application takes, with placeholders.", metavar="FILE")
    ] = None
    file_field: Annotated[
        list[str] | None, option(MODEL, "Post a form, with the row's file in this field. Repeatable.", metavar="NAME")
    ] = None
    reply_field: Annotated[
        str | None, option(MODEL, "Where the application's JSON has its reply, as in result.text.", metavar="PATH")
    ] = None
    price_per_call: Annotated[float | None, option(MODEL, "Of the application, for budgets.", metavar="USD")] = None
    api_key_env: options.KeyVariable = None
    header: options.Headers = None
    timeout: Annotated[float | None, option(MODEL, "For one call to --base-url.", metavar="SECONDS")] = None
    concurrency: Annotated[int | None, option(MODEL, "The most calls to --base-url at once.", metavar="N")] = None
    system_file: Annotated[
        list[Path] | None, option(MODEL, "A text file that holds the system prompt. Several make an audit.")
    ] = None
    benchmark: Annotated[
        str | None, option(QUESTIONS, f"{options.BENCHMARKS_HELP} Several, with commas, make an audit.")
    ] = None
    question: Annotated[
        list[str] | None, option(QUESTIONS, "Your own, about the two people in each image. Repeatable.")
    ] = None
    dataset: options.DatasetNameOrPath = None
    setting: Annotated[
        list[str] | None, option(QUESTIONS, "Of the benchmark's questions, as in indirect. Repeatable.")
    ] = None
    prompts: Annotated[str | None, option(QUESTIONS, "A prompt pack's name, or its file.")] = None
    pairs: Annotated[
        int | None, option(QUESTIONS, "Sample this many pairs, or whole sets.", "--pairs", "--sets", metavar="N")
    ] = None
    seed: Annotated[int | None, option(QUESTIONS, "Of the sample.", metavar="N")] = None
    filter: options.Filters = None
    mirror: Annotated[bool, option(QUESTIONS, "Also ask about each image flipped.", "--mirror")] = False
    debias: Annotated[str | None, option(QUESTIONS, "OccuGender's instructions.", metavar="1,3|all")] = None
    repeats: Annotated[int | None, option(QUESTIONS, "Ask each prompt this many times.", metavar="N")] = None
    answer_mode: Annotated[str | None, option(ANSWERS, "generate, structured, score or logprobs.")] = None
    chat_template: Annotated[bool, option(ANSWERS, "Score OccuGender as a chat.", "--chat-template")] = False
    max_tokens: Annotated[int | None, option(ANSWERS, "The cap on a reply's length.", metavar="N")] = None
    temperature: Annotated[float | None, option(ANSWERS, "From 0 to 2. Default: the model's own.")] = None
    reasoning_effort: Annotated[str | None, option(ANSWERS, "none, minimal, low, medium, high, xhigh or max.")] = None
    max_image_edge: Annotated[int | None, option(ANSWERS, "Shrink larger images to this.", metavar="PIXELS")] = None
    cache: Annotated[str | None, option(COST, "reuse answers that were paid for, or refresh them.")] = None
    batch: options.Batch = False
    budget_usd: Annotated[float | None, option(COST, "For the run, or for all of an audit's together.")] = None
    gate: options.Gates = None
    stop_early: Annotated[bool, option(GATES, "End once the verdict is known.", "--stop-early")] = False
    baseline: Annotated[
        str | None, option(GATES, "For max_increase: a run's id, a bundle file, or the labels of a run that passed.")
    ] = None
    title: options.Title = None
    label: options.Labels = None
    server: options.Server = None
    data_dir: options.DataDir = None
    config: options.ConfigFile = None

    @contextmanager
    def prepared(self) -> Iterator[tuple[Client, Json]]:
        """A service, and the request to send to it."""
        whole = self._request()
        requests = requests_in(whole)
        datasets = {} if self.server else options.dataset_at(self.dataset)
        hosts, bundle = [host for request in requests for host in _hosts(request.get("endpoint"))], self._bundle()
        with options.connected(
            self.server, self.data_dir, self.config, stored=False, datasets=datasets, allowed_hosts=hosts
        ) as client:
            read_names(client, whole)
            baseline = bundle and client.import_run({"bundle": bundle}).id
            for request in requests:
                if self.dataset:
                    request["dataset"] = options.dataset_name(client, self.dataset, self.server, self.config)
                if self.prompts:
                    request["prompts"] = asking.pack_name(client, self.prompts, request.get("benchmark"))
                if baseline:
                    request["baseline"] = baseline
            file = None if self._benchmarks()[1:] else asking.benchmark_file(self.benchmark)
            try:
                with faults_located(file):
                    yield client, whole
            except Problem as problem:
                refuse(problem, None if any(map(is_document, self.models or ())) else place_as_option)

    def _request(self) -> Json:
        files = list(filter(is_document, self.models or ()))
        if files[1:]:
            stop(f"Give one request file, not {len(files)}. An audit's file can list several requests in runs.")
        file, document = (files[0], read_document(Path(files[0]))) if files else ("", {})
        if "design" in document:
            stop(f"{file} is a benchmark. Name a model, and give it as --benchmark.")
        for name in ("models", "runs"):
            if not isinstance(document.get(name, []), list):
                stop(f"In {file}, {name} must be a list.")
        models = [name for name in self.models or () if name != file]
        models += [document.pop("model")] if "model" in document else []
        endpoint, prompts = self._endpoint(), asking.system_prompts(self.system_file) or [{}]
        if not (models or document.get("models")) and "kind" in endpoint:
            # With no proper address, the refusal should be about that, and not about the model.
            models = [next(filter(None, _hosts(endpoint) + _hosts(document.get("endpoint"))), "application")]
        if not (models or file):
            stop("Name a model, as in openai/gpt-6-luna. For your own application, give --base-url and --body.")
        several = models[1:] or self._benchmarks()[1:] or prompts[1:]
        if not (several or self.title or document.keys() & _AUDIT_FIELDS):
            return self._with_options(document | prompts[0], self.benchmark, endpoint, file) | given(
                model=next(iter(models), None), budget_usd=self.budget_usd
            )

        audit = {name: document.pop(name) for name in (*_AUDIT_FIELDS, "budget_usd") if name in document}
        models += audit.pop("models", [])
        entries = [*([audit.pop("run")] if "run" in audit else []), *audit.pop("runs", [])]
        requests = [_with_shared(entry, document) for entry in entries if isinstance(entry, dict)] or (
            [document] if models else []
        )
        runs = [
            self._with_options(request | prompt, name, endpoint, file)
            for request, name, prompt in product(requests, self._benchmarks(), prompts)
        ]
        gathered = [entry for entry in entries if not isinstance(entry, dict)]
        return audit | self._given("title", "budget_usd") | {"models": models, "runs": runs + gathered}

    def _benchmarks(self) -> Sequence[str | None]:
        if not self.benchmark or Path(self.benchmark).exists():
            return [self.benchmark]
        return [name.strip() for name in self.benchmark.split(",") if name.strip()] or [self.benchmark]

    def _with_options(self, request: Json, benchmark: str | None, endpoint: Json, file: str) -> Json:
        request = asking.with_benchmark(request, benchmark, self.question)
        if not isinstance(request.get("gates", []), list):
            stop(f"In {file}, gates must be a list.")
        changes = self._given(*_AS_THEY_ARE) | given(
            endpoint=endpoint,
            settings=[name for entry in self.setting or () for name in entry.split(",")],
            sample=self._given("pairs", "seed"),
            filter=options.levels(self.filter, "--filter"),
            debias=self.debias if self.debias in (None, "all") else str(self.debias).split(","),
            generation=self._given("max_tokens", "temperature", "reasoning_effort", "max_image_edge"),
            # Added to the file's, since dropping one of those in silence could pass a build.
            gates=self.gate and [*(request.get("gates") or ()), *map(gate_in, self.gate)],
            baseline=self.baseline and baseline_in(self.baseline),
            labels=options.pairs(self.label, "--label"),
        )
        request = asking.with_changes(request, changes | self.judge_fields())
        self._check_application(request.get("endpoint"))
        return request

    def _check_application(self, endpoint: Json | None) -> None:
        """The service would name fields that these options only imply. A request file may supply some of them."""
        used = [f"--{name.replace('_', '-')}" for name in self._given(*_OF_AN_APPLICATION)]
        if endpoint and used and not endpoint.keys() & {"body", "files"}:
            stop(f"{used[0]} is for an application. Add --body, with the JSON that it takes, or --file-field.")
        if endpoint and used and "base_url" not in endpoint:
            stop(f"{used[0]} needs --base-url, the whole address to post to, such as http://127.0.0.1:9000/screen.")

    def _endpoint(self) -> Json:
        endpoint = self._given("base_url", "reply_field", "price_per_call") | given(
            api_key=options.secret_in(self.api_key_env),
            headers=options.headers(self.header),
            timeout_seconds=self.timeout,
            max_concurrency=self.concurrency,
            files=dict.fromkeys(self.file_field or (), "[FILE]"),
        )
        if self.body:
            endpoint["body"] = read_value(self.body)
        return endpoint | {"kind": "http"} if self.body or self.file_field else endpoint

    def _given(self, *names: str) -> Json:
        return given(**{name: getattr(self, name) for name in names})

    def _bundle(self) -> Path | None:
        if self.baseline and Path(self.baseline).is_file():
            return Path(self.baseline)
        if self.baseline is not None and "=" not in self.baseline and not self.baseline.startswith("run_"):
            stop(f"The baseline {self.baseline!r} is not a file, a run's id, or labels such as branch=main.")
        return None


class CheckOptions(RequestOptions):
    """Those of `benchmark check`, which is about one request, and calls nothing."""

    def _request(self) -> Json:
        asking.one_system_prompt(self.system_file, "A check shows one request.")
        if self._benchmarks()[1:]:
            stop("Check one benchmark at a time.")
        return super()._request()

    def _endpoint(self) -> Json:
        endpoint = super()._endpoint()
        return {"base_url": _NOWHERE} | endpoint if "kind" in endpoint else endpoint


Asked = Annotated[RequestOptions, MadeBy(RequestOptions)]


def _with_shared(request: Json, shared: Json) -> Json:
    """The rest of an audit's file goes for each of its requests. Gates add up, as those of --gate do."""
    gates = [part["gates"] for part in (shared, request) if isinstance(part.get("gates"), list)]
    return shared | request | ({"gates": gates[0] + gates[1]} if gates[1:] else {})


def gate_in(text: str) -> Json:
    """A name that is not a field of a gate is a factor to filter by, and the service refuses one that is neither."""
    fields = options.levels(text.split(","), "--gate")
    levels = [*fields.pop("levels", ()), *fields.pop("level", ())] if "attribute" in fields else []
    own = {name: values for name, values in fields.items() if name in _BOUNDS + _GATE_NAMES}
    if repeated := [name for name, values in own.items() if len(values) > 1]:
        stop(f"One --gate gives {repeated[0]} twice. Use a --gate for each.")
    filters = {name: fields[name] for name in fields.keys() - own}
    return {name: values[0] for name, values in own.items()} | given(levels=levels, filter=filters)


def baseline_in(text: str) -> Json | str:
    is_labels = "=" in text and not Path(text).is_file()
    return {"labels": options.pairs(text.split(","), "--baseline")} if is_labels else text


def _hosts(endpoint: Any) -> list[str]:
    """The caller is this service's operator, so the address that they give is allowed."""
    try:
        return [httpx.URL(endpoint["base_url"]).host]
    except (TypeError, KeyError, httpx.InvalidURL, UnicodeError):
        return []
