import assert from "node:assert/strict";
import { existsSync, readdirSync, readFileSync } from "node:fs";
import { test } from "node:test";

import { Uri } from "./stand_in";
import { eventually, ODD_WORDS, TORCH, WITH_TORCH, Workspace } from "./workspace";

const DATA = `import time, torch
class Slow(torch.utils.data.Dataset):
    def __len__(self): return 100_000
    def __getitem__(self, index):
        time.sleep(0.05)
        return torch.ones(8)
loader = torch.utils.data.DataLoader(
    Slow(),
    num_workers=0)
`;
const TRAIN = `import torch
from data import loader
torch.set_num_threads(1)
model = torch.nn.Linear(8, 8)
optimizer = torch.optim.SGD(model.parameters(), lr=0.001)
for batch in loader:
    model(batch).sum().backward()
    optimizer.step()
`;
/** Counts its interrupts, and ends at the first only if it is given an argument. */
const WAITS = `import signal, sys, time
def interrupted(*_):
    print("interrupted")
    if sys.argv[1:]: time.sleep(0.3); sys.exit(0)
signal.signal(signal.SIGINT, interrupted)
print("ready")
time.sleep(100)
`;

test(
  "a slow loader is marked on its line while the job runs, and again from the saved report",
  WITH_TORCH,
  async (t) => {
    const w = new Workspace(t);
    w.settings.launcher = [TORCH];
    w.write("my code: 2/data.py", DATA);
    w.open("my code: 2/train.py", TRAIN);
    const running = w.command("run");
    const loader = () => w.problems().find(({ id, severity }) => id === "data_loader" && severity === "warning");
    const { at, message } = await eventually("the finding", loader);
    assert.equal(at, "my code: 2/data.py:9");
    assert.match(message, /^.+: num_workers=0; try .*\nEstimated saving: [\d.]+ to [\d.]+% /);
    await w.command("stop");
    await running;
    w.told("information", /^train\.py was stopped\./).click("Open Report");
    assert.match(await eventually("the page", () => w.page()), /num_workers=0/);

    const last = loader();
    await w.command("clearFindings");
    w.answers = readdirSync(w.path("unidle-runs"))
      .filter((name) => name.endsWith(".json"))
      .map((name) => w.path(`unidle-runs/${name}`));
    await w.command("profile");
    assert.deepEqual(loader(), last);
    assert.match(w.panels[0]?.title ?? "", /^Profile of /);
    assert.match(w.page(), /num_workers=0/);
  },
);

test("the script gets its words as they are, in the workspace's folder, and its output is shown", async (t) => {
  const w = new Workspace(t);
  w.settings.scriptArguments = ODD_WORDS;
  const script =
    'import json, sys\njson.dump(sys.argv[1:], open("words", "w"))\nprint("to out")\nprint("to err", file=sys.stderr)\n';
  await w.command("run", Uri.file(w.write("-$(touch made); x.py", script)));
  w.told("information", /has finished/);
  assert.deepEqual(JSON.parse(readFileSync(w.path("words"), "utf8")), ODD_WORDS);
  assert.ok(!existsSync(w.path("made")));
  assert.ok(w.outputShown && w.output.includes("to out\n") && w.output.includes("to err\n"), w.output);
});

test("a failing script, a missing launcher and a wrong flag are told apart", async (t) => {
  const w = new Workspace(t);
  w.open("train.py", "raise SystemExit(2)\n");
  await w.command("run");
  w.told("error", /^train\.py exited with status 2\./);
  w.settings.launcher = ["python-that-is-not-installed"];
  await w.command("run");
  w.told("error", /^unidle: .*python-that-is-not-installed/);
  w.settings["run.flags"] = ["--no-such-flag"];
  await w.command("run");
  w.told("error", /^unidle: .*--no-such-flag/);
});

test("cancelling interrupts the job once, and nothing else starts until it has ended", async (t) => {
  const w = new Workspace(t);
  w.settings.scriptArguments = ["obeys"];
  w.open("train.py", WAITS);
  const running = w.command("run");
  await eventually("output before the end", () => w.output.includes("ready\n"));
  await w.command("run");
  w.told("error", /^Running train\.py has not ended/);
  w.progress?.cancel?.();
  await running;
  w.told("information", /was stopped/);
  assert.equal(w.output.split("interrupted\n").length, 2, w.output);
  assert.equal(w.progress, undefined);
});

test("a job that outlasts an interrupt is killed only once that is confirmed", async (t) => {
  const w = new Workspace(t);
  w.open("train.py", WAITS);
  const running = w.command("run");
  await eventually("the start", () => w.output.includes("ready\n"));
  await w.command("stop");
  await eventually("the interrupt", () => w.output.includes("interrupted\n"));
  await w.command("stop");
  await w.command("run");
  w.told("error", /has not ended/);
  w.answers = ["Kill"];
  await w.command("stop");
  await running;
  assert.equal(w.dialogs.length, 2);
  w.told("information", /was stopped/);
});

test("closing the window interrupts the job", async (t) => {
  const w = new Workspace(t);
  w.settings.scriptArguments = ["obeys"];
  w.open("train.py", WAITS);
  const running = w.command("run");
  await eventually("the start", () => w.output.includes("ready\n"));
  w.close();
  await running;
  assert.match(w.output, /interrupted\n/);
});

test("a daemon that keeps the output open does not keep the run from ending", async (t) => {
  const w = new Workspace(t);
  w.open("train.py", 'import subprocess\nprint("daemon", subprocess.Popen(["sleep", "100"]).pid)\n');
  await w.command("run");
  w.told("information", /has finished/);
  assert.ok(process.kill(Number(/daemon (\d+)/.exec(w.output)?.[1])));
});

test("a file that is no trace is refused in unidle's words", async (t) => {
  const w = new Workspace(t);
  w.open("notes.json", '{"a": 1}');
  await w.command("profile");
  w.told("error", /^unidle: .*notes\.json/);
});
