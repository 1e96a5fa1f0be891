"""Where zones are found, and that they agree with Python's reading of the same files."""

import shutil
import subprocess
from datetime import datetime, timedelta, timezone
from pathlib import Path
from zoneinfo import ZoneInfo

import pytest

from support import by, ledger, near

ZONES = Path("/usr/share/zoneinfo")


def hours_ahead(audit, zone, clock="2026-07-01T00:00:00", **env):
    """The job starts by the zone's clock, and ends a day later by UTC's."""
    end = (datetime.fromisoformat(clock) + timedelta(days=1)).isoformat()
    text = f"JobID|Start|End|AllocTRES\n1|{clock}|{end}Z|gres/gpu=1\n"
    return ledger(audit(text, "--timezone", zone, env=env))["allocated"] - 24


@pytest.fixture(scope="module")
def slim(tmp_path_factory):
    """Files that leave today's clock changes to the rule at their end, as conda's and PyPI's do."""
    folder = tmp_path_factory.mktemp("slim")
    subprocess.run(["/usr/sbin/zic", "-b", "slim", "-d", folder, ZONES / "tzdata.zi"], check=True, capture_output=True)
    return folder


@pytest.mark.parametrize(
    "zone",
    ["America/New_York", "Europe/Dublin", "Australia/Lord_Howe", "Asia/Jerusalem", "America/Nuuk", "Asia/Kathmandu"],
)
@pytest.mark.parametrize("form", ["fat", "slim"])
def test_clock_changes(audit, slim, zone, form):
    def offset(clock):
        return clock.replace(tzinfo=ZoneInfo(zone)).utcoffset() / timedelta(hours=1)

    days = [datetime(year, 1, 1) + timedelta(days=day) for year in (2005, 2026, 2040) for day in range(365)]
    eves = [day for day in days if day.timetuple().tm_yday == 1 or offset(day) != offset(day + timedelta(days=1))]
    clocks = {f"{eve + timedelta(minutes=30 * n):%Y-%m-%dT%H:%M:%S}" for eve in eves for n in range(56)}
    rows = [
        f"{n}|{clock}|{clock}|{(datetime.fromisoformat(clock).replace(tzinfo=timezone.utc) + timedelta(days=1)).timestamp():.0f}|gres/gpu=1\n"
        for n, clock in enumerate(clocks)
    ]
    env = {"TZDIR": str(slim if form == "slim" else ZONES)}
    report = audit("JobID|User|Start|End|AllocTRES\n" + "".join(rows), "--timezone", zone, env=env)
    assert by(report, "user") == near({clock: 24 + offset(datetime.fromisoformat(clock)) for clock in clocks})


@pytest.mark.parametrize(
    ("variable", "ahead"),
    [("Asia/Tokyo", 9), (":Europe/Oslo", 2), (f":{ZONES}/Asia/Kolkata", 5.5), ("UTC0", 0), ("", 0)],
)
def test_local_follows_tz(audit, variable, ahead):
    assert hours_ahead(audit, "local", TZ=variable) == near(ahead)


def test_a_machine_with_no_zones(audit):
    env = {"TZDIR": str(audit.folder / "zones")}
    assert hours_ahead(audit, "UTC", **env) == 0
    assert "install tzdata, or set TZDIR" in audit.refusal("a\nb\n", "--timezone", "Asia/Tokyo", env=env)
    (audit.folder / "zones").mkdir()
    shutil.copy(ZONES / "Asia/Tokyo", audit.folder / "zones/Here")
    assert hours_ahead(audit, "Here", **env) == 9


def test_what_is_no_zone(audit):
    for name in ("Europe", "../zoneinfo/Europe/Oslo", f"{ZONES}/Europe/Oslo"):
        assert "unknown time zone" in audit.refusal("a\nb\n", "--timezone", name)
    assert "TZ: unknown time zone" in audit.refusal("a\nb\n", "--timezone", "local", env={"TZ": "Europe/Olso"})
    whole = (ZONES / "Europe/Oslo").read_bytes()
    for content in (b"text", whole[:44], whole[:1000], whole[:-5], whole[:32] + b"\xff" * 4 + whole[36:]):
        audit.write(content, "Cut")
        refusal = audit.refusal("a\nb\n", "--timezone", "Cut", env={"TZDIR": str(audit.folder)})
        assert "Cut: this is not a whole time zone file" in refusal
