"""Small job tables for `unidle simulate`. Times are hours."""

import csv
from collections import defaultdict

from support import T0, epoch


def task(job, submit, hours, gpus, **more):
    return {"id": job, "submit": epoch(submit), "duration": round(hours * 3600), "gpus": gpus} | more


def table(*tasks):
    names = list(dict.fromkeys(key for row in tasks for key in row))
    return "".join(",".join(map(str, row)) + "\n" for row in [names, *([t.get(n, "") for n in names] for t in tasks)])


def schedule(simulate, *arguments):
    """The last scenario's report, and each job's runs as (start, end, GPUs)."""
    report = simulate(*arguments, "--runs", "runs.csv")
    runs = defaultdict(lambda: defaultdict(float))
    with (simulate.folder / "runs.csv").open() as file:
        for row in csv.DictReader(file):
            span = tuple(round((float(row[edge]) - T0) / 3600, 4) for edge in ("start", "end"))
            runs[row["id"]][span] += float(row["gpus"])
    return report["scenarios"][-1], {
        job: [(*span, gpus) for span, gpus in spans.items()] for job, spans in runs.items()
    }


def starts(simulate, *arguments):
    return {job: runs[0][0] for job, runs in schedule(simulate, *arguments)[1].items()}


def ends(simulate, *arguments):
    return {job: runs[-1][1] for job, runs in schedule(simulate, *arguments)[1].items()}


def hours(scenario):
    return {name: amount for name, amount in scenario["gpu_hours"]["buckets"].items() if amount > 1e-6}
