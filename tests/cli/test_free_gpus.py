"""Why free GPUs were free."""

import pytest

from support import buckets, by, epoch, ids, job, ledger, near, node, sacct, waiting, window

TWO_NODES = node("n1") + node("n2")
EVENTS = "NodeName|TimeStart|TimeEnd|State|Reason\n"


def causes(report):
    return {name: hours for name, hours in ledger(report)["held_back_by"].items() if hours}


@pytest.mark.parametrize(
    ("jobs", "want"),
    [
        ([job(1, 0, 1, gpus=3)], {"no_demand": 5}),
        ([job(1, 0, 1, gpus=3), waiting(2, 0, gpus=2)], {"held_back": 2, "no_demand": 3}),
        ([job(1, 0, 1, gpus=3), job(2, 0, 1, "n2", 3), waiting(3, 0, gpus=2)], {"fragmented": 2}),
        (
            [job(1, 0, 1, gpus=4), job(2, 0, 1, "n2", 0, cpus=32), waiting(3, 0, gpus=3)],
            {"stranded": 3, "no_demand": 1},
        ),
        (
            [job(1, 0, 1, gpus=4), job(2, 0, 1, "n2", tres="cpu=1,mem=250000M"), waiting(3, 0)],
            {"stranded": 1, "no_demand": 3},
        ),
        ([job(1, 0, 1), waiting(2, 0, tres="cpu=8,gres/gpu=8,node=2")], {"fragmented": 7}),
        ([job(1, 0, 1), waiting(2, 0, tres="cpu=8,gres/gpu=7,node=2")], {"held_back": 7}),
        ([job(1, 0, 1), waiting(2, 0, tres="gres/gpu=1,gres/gpu:h100=1")], {"no_demand": 7}),
        ([job(1, 0, 1), waiting(2, 0, Eligible="Unknown")], {"no_demand": 7}),
        ([job(1, 0, 1), waiting(2, 0, Eligible=epoch(0.5))], {"held_back": 0.5, "no_demand": 6.5}),
        ([job(1, 0, 1), waiting("2_[1-9:2]", 0)], {"held_back": 5, "no_demand": 2}),
        ([job(1, 0, 1), waiting("2_[1-9%2]", 0)], {"held_back": 2, "no_demand": 5}),
        ([job("2_1", 0, 1), waiting("2_[1-3]", 0)], {"held_back": 2, "no_demand": 5}),
        (
            [job(1, 0, 1), waiting(2, 0, State="CANCELLED by 5", End=epoch(0.25))],
            {"held_back": 0.25, "no_demand": 6.75},
        ),
        ([job(1, 0, 1), waiting(2, 0.5, ReqTRES="")], {"no_demand": 3.5, "unexplained": 3.5}),
    ],
)
def test_one_hour_of_two_nodes(audit, jobs, want):
    got = buckets(audit(sacct(*jobs), TWO_NODES, *window(1)))
    assert got.pop("unmeasured") == near(8 - sum(want.values()))
    assert got == near(want)


def test_held_back_by_partition(audit):
    report = audit(
        sacct(job(1, 0, 1, gpus=4), waiting(2, 0, gpus=2, Partition="a")),
        node("n1", partitions="a") + node("n2", partitions="b"),
    )
    assert causes(report) == {"partition": 2}
    assert by(report, "node", "held_back") == {"n1": 0, "n2": 2}


def test_among_many_partitions_a_job_is_tried_on_every_node_of_its_own(audit):
    nodes = "".join(node(f"n{i}", partitions=f"p{i // 2}") for i in range(40))
    running = [job(1, 0, 1, "n14", 3), job(2, 0, 1, "n15", 1), job(3, 0, 1, "n18", 2), job(4, 0, 1, "n6", 1)]
    queue = [waiting(10 + i, 0, Partition="p7,p9") for i in range(11)]
    gang = waiting(30, 0, tres="cpu=8,gres/gpu=7,node=2", Partition="p3")
    report = audit(sacct(*running, *queue, gang), nodes)
    assert causes(report) == {"unknown": 10 + 7, "partition": 1}
    held = by(report, "node", "held_back")
    assert [held[f"n{i}"] for i in (6, 7, 14, 15, 18, 19)] == [3, 4, 1, 3, 2, 4]


@pytest.mark.parametrize(
    "reservation",
    [
        f"ReservationName=class StartTime={epoch(0)} EndTime={epoch(0.5)} Nodes=n2\n",
        f"Name|NodeName|TimeStart|TimeEnd|Flags\nclass|n[2]|{epoch(0)}|{epoch(0.5)}|\n",
    ],
)
def test_held_back_by_reservation(audit, reservation):
    report = audit(sacct(job(1, 0, 1, gpus=4), waiting(2, 0, Reason="Priority")), TWO_NODES, reservation)
    assert causes(report) == {"reservation": 0.5, "queue_order": 0.5}


def test_held_back_by_quota(audit):
    jobs = [job(1, 0, 1, gpus=2, QOS="small"), waiting(2, 0, QOS="small"), waiting(3, 0, QOS="small")]
    assert causes(audit(sacct(*jobs), TWO_NODES)) == {"unknown": 2}
    assert causes(audit(sacct(*jobs), TWO_NODES, "Name|GrpTRES|MaxTRESPU\nsmall||gres/gpu=3\n")) == {
        "quota": 1,
        "queue_order": 1,
    }
    assert causes(audit(sacct(jobs[0], waiting(2, 0, Reason="AssocGrpGRES")), TWO_NODES)) == {"quota": 1}


def test_a_draining_node_is_down_only_where_unallocated(audit):
    events = EVENTS + f"n1|{epoch(0.5)}|Unknown|DRAIN|Xid 79 | lost\nn1|{epoch(0.75)}|{epoch(2)}|DOWN*|Not responding\n"
    report = audit(sacct(job(1, 0, 1, gpus=3)), TWO_NODES, events)
    assert buckets(report) == {"unmeasured": 3, "down": 0.5, "no_demand": 4.5}
    assert report["reliability"] == {
        "failures": 1,
        "by_cause": {"xid": 1, "ecc": 0, "node": 0},
        "cluster_mttf_hours": 1,
        "node_mttf_hours": 2,
    }
    assert "no_node_events" in ids(audit(sacct(job(1, 0, 1)), TWO_NODES)["warnings"])


def test_a_cloud_node_that_is_off_is_not_capacity(audit):
    nodes = node("n1") + node("n2", more="State=IDLE+CLOUD+POWERED_DOWN")
    assert ledger(audit(nodes))["capacity"] == 4
    assert (
        ledger(audit(sacct(job(1, 0, 1)), nodes, EVENTS + f"n2|{epoch(0.5)}|Unknown|IDLE~|Powered down\n"))["capacity"]
        == 6
    )


def test_free_time_is_unexplained_where_the_input_cannot_tell(audit):
    records = sacct(job(1, 0, 1), waiting(2, 0))
    no_waits = f"JobID|Start|End|NodeList|AllocTRES\n1|{epoch(0)}|{epoch(1)}|n1|gres/gpu=1\n"
    no_nodes = f"id,submit,start,end,gpus\n1,{epoch(0)},{epoch(0)},{epoch(1)},1\n"
    for arguments in (
        [records, TWO_NODES, "--partial"],
        [records, "--gpus", 8],
        [no_waits, TWO_NODES],
        [no_nodes, "--nodes", "2x4"],
    ):
        assert buckets(audit(*arguments)) == {"unmeasured": 1, "unexplained": 7}
    assert buckets(audit(records, "--nodes", "2x4")) == {"unmeasured": 1, "held_back": 1, "no_demand": 6}
    assert ledger(audit(records))["capacity"] is None


@pytest.mark.parametrize("capacity", [[node()], ["--gpus", 4], ["--nodes", "1x4"]])
def test_allocation_beyond_capacity_is_outside_the_sum(audit, capacity):
    report = audit(sacct(job(1, 0, 2, gpus=3), job(2, 1, 2, gpus=3)), *capacity)
    hours = ledger(report)
    assert (sum(hours["buckets"].values()), hours["allocated"], hours["overcommitted"]) == near((8, 9, 2))
    assert "overcommitted" in ids(report["warnings"])


def test_rates(audit):
    jobs = [
        job(1, 0, 1, gpus=2),
        job(2, 0, 1, "n2", tres="cpu=4,gres/shard=1,node=1"),
        waiting(3, 0, gpus=4),
        waiting(4, 0, gpus=4),
    ]
    rates = audit(sacct(*jobs), node("n1") + node("n2", "gpu:a100:4,shard:8"))["rates"]
    # Free are 2 and 3.5. Half of the tasks (4 GPUs) can use none, and a quarter (2 GPUs) cannot use the half card.
    want = {
        "allocation_percent": 100 * 2.5 / 8,
        "occupation_percent": 100 * 3 / 8,
        "fragmentation_percent": 100 * (5.5 / 2 + 0.5 / 4) / 5.5,
    }
    assert rates == near(want | {"utilization_percent": None})


def test_waits(audit):
    waits = audit(sacct(job(1, 1, 2, submit=0), job(2, 3, 4, submit=0, gpus=2), job(3, 0, 5), waiting(4, 3)))["waits"]
    assert waits == {
        "runs": 3,
        "mean_s": 4800,
        "median_s": 3600,
        "p95_s": 10800,
        "max_s": 10800,
        "still_waiting": 1,
        "max_still_waiting_s": 7200,
        "gpu_hours": 9,
    }


@pytest.mark.parametrize(
    ("gres", "held", "wanted"),
    [
        ("gpu:h100:2,gpu:t4:2", "gres/gpu:h100=2", "gres/gpu:h100=1"),
        ("gpu:a100:1,gpu:1g.5gb:7", "gres/gpu:a100=1", "gres/gpu:a100=1"),
        ("gpu:3g.20gb:1,gpu:1g.5gb:4", "gres/gpu:3g.20gb=1", "gres/gpu:3g.20gb=1"),
    ],
)
def test_free_gpus_of_another_type_on_the_same_node_are_not_held_back(audit, gres, held, wanted):
    assert "held_back" not in buckets(
        audit(sacct(job(1, 0, 1, tres=held), waiting(2, 0, tres=wanted)), node(gres=gres))
    )


def test_running_tasks_use_up_an_arrays_throttle(audit):
    assert buckets(audit(sacct(job("7_1", 0, 1, State="RUNNING"), waiting("7_[2-9%1]", 0)), node())) == {
        "unmeasured": 1,
        "no_demand": 3,
    }


@pytest.mark.parametrize(("limit", "cause"), [("gres/gpu:a100=2", "quota"), ("cpu=2", "unknown")])
def test_queue_order_is_not_blamed_for_other_qos_limits(audit, limit, cause):
    jobs = [job(1, 0, 1, tres="gres/gpu:a100=2", QOS="q"), waiting(2, 0, tres="gres/gpu:a100=2", QOS="q")]
    assert causes(audit(sacct(*jobs), node(), f"Name|MaxTRESPU\nq|{limit}\n")) == {cause: 2}


def test_maintenance_is_down_time(audit):
    reservation = f"ReservationName=work StartTime={epoch(0)} EndTime={epoch(1)} Nodes=n2 Flags=MAINT\n"
    assert buckets(audit(sacct(job(1, 0, 1)), TWO_NODES, reservation))["down"] == 4


def test_events_name_a_stated_node_that_ran_nothing(audit):
    events = f"NodeName|Start|End|State|Reason\nn2|{epoch(0)}|{epoch(1)}|DRAIN|power supply failure\n"
    report = audit(sacct(job(1, 0, 1)), events, "--nodes", "2x4")
    assert (buckets(report)["down"], report["reliability"]["failures"]) == (4, 1)
