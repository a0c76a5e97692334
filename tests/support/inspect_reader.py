"""Prints what Inspect AI's own readers find in a folder of logs. Run with the Python of Inspect's environment."""

import json
import sys

from inspect_ai.analysis import evals_df, samples_df
from inspect_ai.log import list_eval_logs, read_eval_log

folder = sys.argv[1]
logs = {}
for info in list_eval_logs(folder):
    log, header = read_eval_log(info), read_eval_log(info, header_only=True)
    logs[log.eval.run_id] = {
        "status": header.status,
        "model": header.eval.model,
        "metrics": {
            score.name: {name: metric.value for name, metric in score.metrics.items()}
            for score in header.results.scores
        },
        "replies": [None if sample.error else sample.output.completion for sample in log.samples or ()],
    }
rows = samples_df(folder).merge(evals_df(folder), on="eval_id").groupby("run_id").size()
print(json.dumps({"logs": logs, "rows": rows.to_dict()}))
