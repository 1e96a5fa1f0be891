"""A real Slurm and `unidle simulate --policy backfill` are given the same jobs, and must start them at the same times."""

import csv
import io
import statistics

from servers import wait_for

# GPUs, nodes, time limit in minutes, and seconds of work. The two nodes have 4 GPUs each.
SCENES = [
    # A whole-cluster job waits. Short limits slip in ahead of it, and long ones do not.
    [
        (4, 1, 9, 16),
        (2, 1, 9, 16),
        (8, 2, 3, 8),
        (1, 1, 20, 4),
        (1, 1, 2, 4),
        (2, 1, 2, 4),
        (1, 1, 30, 4),
        (2, 1, 20, 4),
    ],
    # Only the node that frees first is kept for the waiting job, so a long job may use the other.
    [(3, 1, 5, 8), (3, 1, 40, 16), (4, 1, 5, 8), (1, 1, 20, 12), (1, 1, 20, 4), (1, 1, 1, 4)],
    # Jobs that do not fit keep their order.
    [
        (4, 1, 4, 4),
        (4, 1, 8, 12),
        (4, 1, 4, 4),
        (8, 2, 4, 4),
        (3, 1, 30, 4),
        (3, 1, 30, 4),
        (1, 1, 30, 4),
        (1, 1, 30, 4),
    ],
    # Many small jobs drain through the gap in front of a large one.
    [(4, 1, 20, 16), (8, 2, 2, 4), *[(2, 1, 1, 4)] * 4, *[(1, 1, 50, 4)] * 8],
]
# Slurm looks at its queue once a second, and takes a moment to start a job and to see it end. These lags add up along
# a chain of jobs, and a replay has none of them.
MEAN_TOLERANCE_S = 2
TOLERANCE_S = 6


def errors(slurm, real, *options):
    slurm(f"rm -f runs.csv; unidle simulate sacct.txt nodes.txt --runs runs.csv {' '.join(options)}")
    replayed = {row["id"]: float(row["start"]) for row in csv.DictReader(io.StringIO(slurm("cat runs.csv")))}
    assert replayed.keys() == real.keys()
    return [abs(replayed[job] - real[job]) for job in real]


def test_backfill_starts_jobs_when_slurm_does(slurm):
    for scene in SCENES:
        slurm(
            "\n".join(
                f"sbatch -o /dev/null -N{nodes} --gres=gpu:{gpus // nodes} -t{limit} --wrap 'sleep {seconds}'"
                for gpus, nodes, limit, seconds in scene
            )
        )
        wait_for(lambda: not slurm("squeue -h"), "the end of the jobs")
    count = sum(map(len, SCENES))
    wait_for(lambda: slurm("sacct -Xn -o state").count("COMPLETED") == count, "accounting of the jobs")
    slurm("""
        export SLURM_TIME_FORMAT=%s
        sacct -XP -o JobID,Partition,State,Submit,Eligible,Start,End,TimelimitRaw,NodeList,ReqTRES,AllocTRES >sacct.txt
        scontrol show node >nodes.txt
    """)
    real = {
        row["JobID"]: int(row["Start"]) for row in csv.DictReader(io.StringIO(slurm("cat sacct.txt")), delimiter="|")
    }

    backfill, fifo = errors(slurm, real, "--policy backfill"), errors(slurm, real, "--policy fifo")
    print(f"backfill: mean {statistics.mean(backfill):.1f} s, most {max(backfill)} s; fifo: most {max(fifo)} s")
    assert statistics.mean(backfill) <= MEAN_TOLERANCE_S
    assert max(backfill) <= TOLERANCE_S
    assert max(fifo) > 2 * TOLERANCE_S
