import pytest

from support import Cli


@pytest.fixture
def refusal(tmp_path):
    """No cluster can be found, so a flag that passes is told from one that does not by the message."""
    cli = Cli(tmp_path, "schedule")
    return lambda *flags: cli.refusal("--kubeconfig", tmp_path / "no-cluster", *flags)


@pytest.mark.parametrize(
    ("flag", "value"),
    [
        ("--scheduler-name", "Not/A/Name"),
        ("--home-namespace", "../other"),
        ("--queue", "vision,quota=plenty"),
        ("--queue", "vision,colour=red"),
        ("--queue", "quota=4"),
        ("--policy", "random"),
        ("--placement", "nearest"),
        ("--half-life", "long"),
        ("--preempt", "perhaps"),
        ("--min-run", "-1m"),
        ("--gang-timeout", "soon"),
        ("--reserve-cpus", "-1"),
        ("--reserve-memory", "lots"),
        ("--listen", "70000"),
        ("--listen", "127.0.0.1:port"),
        ("--lease-duration", "0"),
        ("--explain", "a/b/c"),
    ],
)
def test_a_bad_value_is_named_before_any_cluster_is_looked_for(refusal, flag, value):
    assert flag in refusal(f"{flag}={value}")


@pytest.mark.parametrize(
    ("flags", "named"),
    [
        ("--shadow --defragment", "--shadow"),
        ("--shadow --explain default/a", "--explain"),
        ("--defragment --explain default/a", "--explain"),
        ("--shadow --duration soon", "--duration"),
        ("--apply", "--defragment"),
        ("--free 2", "--defragment"),
        ("--any-scheduler", "--defragment"),
        ("--defragment --free 0", "--free"),
        ("--defragment --apply --timeout soon", "--timeout"),
        ("--defragment --apply --any-scheduler", "--any-scheduler"),
    ],
)
def test_modes_and_their_flags_must_agree(refusal, flags, named):
    assert named in refusal(*flags.split())


def test_good_flags_get_as_far_as_the_kubeconfig(refusal):
    flags = "--queue vision,quota=4 --policy fifo --preempt no --min-run 0 --reserve-cpus 0 --reserve-memory 8Gi"
    assert "no-cluster" in refusal(*flags.split())
