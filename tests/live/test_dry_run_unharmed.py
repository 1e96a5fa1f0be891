"""A dry run changes none of the user's files."""

import os
from collections import Counter

import pytest
from dry_running import PRELUDE, DryRun


def test_inference_stops_and_no_checkpoint_is_harmed(tmp_path):
    body = """
        import pathlib, shutil, safetensors.torch, torch.distributed.checkpoint
        torch.save(torch.ones(2), "data.pt")
        assert torch.load("data.pt").sum() == 2
        model = nn.Linear(8, 4).cuda()
        shutil.rmtree("old")
        os.remove("older.pt")
        torch.save(model.state_dict(), "last.pt")
        torch.save(model.state_dict(), "draft.pt")
        os.replace("draft.pt", "last.pt")
        with open("last.pt", "wb") as file: torch.save(model, file)
        with open("draft.pt", "wb") as file: torch.save(model, file)
        pathlib.Path("draft.pt").rename("last.pt")
        pathlib.Path("draft.pt").unlink()
        shutil.copy("missing.pt", "best.pt")
        safetensors.torch.save_file(model.state_dict(), "last.pt")
        torch.distributed.checkpoint.save(model.state_dict(), checkpoint_id="old")
        with torch.inference_mode():
            while True: model(torch.ones(5, 8).cuda())
    """
    (tmp_path / "old").mkdir()
    checkpoints = [tmp_path / name for name in ("last.pt", "older.pt", "old/weights.pt")]
    for path in checkpoints:
        path.write_text("real")
    run = DryRun(tmp_path, body).completed(steps=16)
    assert [path.read_text() for path in checkpoints] == ["real"] * 3
    assert os.listdir(tmp_path / "old") == ["weights.pt"]
    assert (run["training"], run["samples_per_step"], run.total("flops", kind="matmul")) == (False, 5, 2 * 5 * 8 * 4)
    assert Counter(one["kind"] for one in run["operators"]) == {"matmul": 1, "transfer": 1}
    assert set(run.assumed()) == {"inference", "saves_skipped", "files_kept"}


def test_the_script_does_not_run_if_the_recorder_cannot_start(tmp_path):
    run = DryRun(tmp_path, "print('ran')", steps="many", prelude="")
    assert (run.process.returncode, run.process.stdout) == (1, "")
    assert "the dry run could not start" in run.process.stderr


def test_an_epoch_is_the_loaders_and_roundabout_writes_harm_nothing(tmp_path):
    body = """
        import pathlib, shutil
        from torch.utils.data import DataLoader, RandomSampler
        data = torch.ones(40, 7, 4)
        model = nn.Linear(4, 4).cuda()
        optimizer = torch.optim.SGD(model.parameters())
        pathlib.Path("new.txt").write_text("new")
        for batch in DataLoader(data, 5, sampler=RandomSampler(data, True, 400)):
            model(batch.cuda().transpose(0, 1)).sum().backward()
            optimizer.step()
            shutil.copy("new.txt", "best.txt")
            pathlib.Path("touched.txt").touch()
            pathlib.Path("touched.txt").write_text("new")
            with open("empty.pt", "wb") as file: torch.save(model, file)
    """
    for name in ("best.txt", "touched.txt"):
        (tmp_path / name).write_text("real")
    run = DryRun(tmp_path, body).completed()
    assert (run["samples_per_step"], run["steps_per_epoch"]) == (5, 80)
    assert [(tmp_path / name).read_text() for name in ("best.txt", "touched.txt")] == ["real", "real"]
    assert not (tmp_path / "empty.pt").exists()


@pytest.mark.parametrize("harm", ["os.open('kept', os.O_WRONLY | os.O_TRUNC)", "remove('kept')"])
def test_a_write_that_cannot_be_diverted_ends_the_run_first(tmp_path, harm):
    (tmp_path / "kept").write_text("real")
    run = DryRun(tmp_path, harm, prelude="from os import remove\n" + PRELUDE)
    assert ("about to change kept" in run["error"], (tmp_path / "kept").read_text()) == (True, "real")
