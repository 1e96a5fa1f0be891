"""Small jobs that are stopped and carry on, and ways to watch them."""

import os
import signal
import time

from jobs import until

PYTHON = "/usr/bin/python3"
# It saves on the signal that its first argument names, and then does what its second says.
SAVER = """
import os, signal, sys, time
name, then = sys.argv[1:3]
mine = os.environ.get("SLURM_PROCID", "") + os.environ.get("SLURM_ARRAY_TASK_ID", "")
def note(text):
    with open(f"notes{mine}", "a") as notes: print(text, file=notes)
def save(*_):
    note("signal")
    time.sleep(float(os.environ.get(f"SAVE_S{mine}", 0.3)))
    note("saved")
    if then == "mark": open("done", "w").write("again")
    if then.isdigit(): os._exit(int(then))
if os.path.exists(f"notes{mine}") and "saved" in open(f"notes{mine}").read():
    note("resumed")
    sys.exit()
time.sleep(float(os.environ.get("START_S", 0)))
signal.signal(getattr(signal, "SIG" + name), save)
note("ready")
while not os.path.exists("finish"): time.sleep(0.02)
"""
# It counts on standard output until it is told to finish. Its memory is what a fresh start would lose.
COUNTER = """
import os, sys, time
secret, count = os.urandom(8).hex(), 0
while not os.path.exists("finish"):
    print(secret, count, flush=True)
    count += 1
    time.sleep(0.02)
sys.exit(int(open("finish").read() or 0))
"""


def words(path):
    return path.read_text().split() if path.exists() else []


def stop(process, how=signal.SIGTERM):
    """Returns its exit status and what it said."""
    process.send_signal(how)
    return ended(process)


def ended(process):
    said = process.communicate(timeout=120)[1]
    return process.returncode, said


def grows(path, by=3):
    before = len(words(path))
    until(lambda: len(words(path)) >= before + by)


def counts(path):
    """Requires one life from the start, and returns its numbers."""
    seen = words(path)
    assert len(set(seen[::2])) == 1, "the job started afresh"
    return [int(word) for word in seen[1::2]]


def is_unbroken(path):
    return counts(path) == list(range(len(words(path)) // 2))


def stays_as_it_is(path):
    before = words(path)
    time.sleep(0.3)
    return words(path) == before


def nobody():
    return {"user": 65534, "group": 65534, "extra_groups": []} if os.geteuid() == 0 else {}
