"""Stands for the driver inside a job, with the states that NVIDIA documents. The state is in the job's own memory, so an
image holds the one that it was taken in. Importing this starts CUDA."""

import mmap
import os
import threading
import time
from pathlib import Path

FOLDER = Path(os.environ["FAKE_CUDA"])
MOVES = {
    "lock": ("running", "locked"),
    "checkpoint": ("locked", "checkpointed"),
    "restore": ("checkpointed", "locked"),
    "unlock": ("locked", "running"),
}
state, gpus = "running", os.environ["FAKE_GPUS"].split()


def note(name, text):
    with (FOLDER / name).open("a") as file:
        print(text, file=file)


def answer(words, present):
    global state, gpus
    if words[0] == "--get-state":
        return state
    options = dict(zip(words[::2], words[1::2], strict=True))
    action = options["--action"]
    note("calls", action)
    moved = dict(pair.split("=") for pair in options.get("--device-map", "").split(",") if pair)
    wanted = [moved.get(gpu) for gpu in gpus] if moved else gpus
    if state != MOVES[action][0] or ("--timeout" in options) != (action == "lock") or not set(wanted) <= set(present):
        note("violations", f"{words} while {state}")
        return "error: the operation cannot be performed in the present state"
    if (fault := FOLDER / f"fail-{action}").exists():
        state = fault.read_text() or state
        return "error: out of luck"
    state, gpus = MOVES[action][1], wanted
    return ""


def serve(box):
    while True:
        if (request := box.with_suffix(".request")).exists():
            words, present = request.read_text().splitlines()
            request.unlink()
            box.with_suffix(".answer").write_text(answer(words.split(), present.split()) + "\n")
            box.with_suffix(".answer").rename(box.with_suffix(".reply"))
        time.sleep(0.005)


def launch():
    while state != "running":
        time.sleep(0.005)


with (FOLDER / "libcuda.so.1").open("rb") as file:
    library = mmap.mmap(file.fileno(), 0, prot=mmap.PROT_READ)
threading.Thread(target=serve, args=[FOLDER / str(os.getpid())], daemon=True).start()
(FOLDER / f"{os.getpid()}.started").touch()
