import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { readFileSync } from "node:fs";
import { test } from "node:test";

import { CONFIG, eventually, TORCH, UNIDLE, WITH_TORCH, Workspace } from "./workspace";

const SCRIPT = `import torch
model = torch.nn.Linear(64, 64).cuda()
optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
for step in range(10):
    model(torch.ones(8, 64).cuda()).sum().backward()
    optimizer.step()
    torch.save(model.state_dict(), "model.pt")
`;

test("a config's plan is the command line's, with its page", async (t) => {
  const w = new Workspace(t);
  const flags = ["--tokens", "1B", "--gpu", "H100"];
  w.settings["plan.configFlags"] = flags;
  w.open("config.json", CONFIG);
  await w.command("plan");
  const printed = execFileSync(UNIDLE, ["plan", "--json", "config.json", ...flags], {
    cwd: w.folder,
    encoding: "utf8",
  });
  const { headline } = JSON.parse(printed) as { headline: string };
  assert.equal(w.told("information", /H100/).text, headline);
  assert.ok(w.page().includes(`<h1>${headline}</h1>`));
  assert.equal(readFileSync(w.path("unidle-runs/.gitignore"), "utf8"), "*\n");

  w.panels[0]?.dispose();
  await w.command("openReport");
  assert.deepEqual(
    w.panels.map(({ title }) => title),
    ["Plan of config.json", "Plan of config.json"],
  );
});

test("a plan that does not fit is a warning on the file", async (t) => {
  const w = new Workspace(t);
  w.settings["plan.configFlags"] = ["--gpu", "T4", "--gpus", "1", "--micro-batch", "256"];
  w.open("config.json", CONFIG);
  await w.command("plan");
  assert.deepEqual(w.told("warning", /fit/).buttons, []);
  assert.deepEqual(
    w.problems().map(({ at, id }) => [at, id]),
    [["config.json:1", "does_not_fit"]],
  );
  await w.command("clearFindings");
  assert.deepEqual(w.problems(), []);
});

test("unidle's refusal is shown, and leaves no older plan to submit", async (t) => {
  const w = new Workspace(t);
  w.open("config.json", CONFIG);
  await w.command("plan");
  w.open("config.json", '{"model_type": "unheard_of"}');
  await w.command("plan");
  w.told("error", /^unidle: .*unheard_of/);
  await w.command("submit");
  w.told("error", /no plan to submit/);
});

test("a user's text is neither markup in the page nor a link in a message", async (t) => {
  const w = new Workspace(t);
  w.write("prices.csv", "gpu,gpus,price_per_gpu_hour,provider\nH100,1,1.5,<b>[x]\n");
  w.settings["plan.configFlags"] = ["--offers", "prices.csv"];
  w.open("config.json", CONFIG);
  await w.command("plan");
  assert.ok(w.page().includes("&#60;b&#62;[x]") && !w.page().includes("<b>[x]"));
  assert.match(w.page(), /Content-Security-Policy" content="default-src 'none'/);
  assert.deepEqual(w.panels[0]?.options, {
    enableScripts: true,
    enableForms: false,
    enableFindWidget: true,
    localResourceRoots: [],
  });
  w.open("[x](command:y).json", "not JSON");
  await w.command("plan");
  assert.doesNotMatch(w.told("error", /command:y/).text, /\]\(/);
});

test("a dry run's assumptions are on their lines, and its command is what is submitted", WITH_TORCH, async (t) => {
  const w = new Workspace(t);
  w.settings = {
    ...w.settings,
    launcher: [TORCH],
    scriptArguments: ["--lr", "0.1"],
    "plan.scriptFlags": ["--steps", "1000"],
  };
  w.open("my code/train.py", SCRIPT);
  await w.command("plan");
  w.told("information", /^Cheapest/);
  assert.equal(w.problems().find(({ id }) => id === "saves_skipped")?.at, "my code/train.py:7");
  w.answers = ["1 x", "Slurm"];
  w.told("information", /./).click("Submit…");
  assert.match(await eventually("the preview", () => w.texts[0]), /'my code\/train\.py' --lr 0\.1/);
});

test("a dry run's failure is an error on its line", WITH_TORCH, async (t) => {
  const w = new Workspace(t);
  w.settings.launcher = [TORCH];
  w.open("train.py", 'import torch\n\nraise ValueError("no data at 12:30")\n');
  await w.command("plan");
  w.told("error", /ValueError: no data/);
  assert.deepEqual(
    w.problems().map(({ at, severity }) => [at, severity]),
    [["train.py:3", "error"]],
  );
});

test("a dry run can be cancelled, which ends the script", async (t) => {
  const w = new Workspace(t);
  w.open("train.py", 'import os, time\nopen("pid", "w").write(str(os.getpid()))\ntime.sleep(100)\n');
  w.write("pid", "");
  const planning = w.command("plan");
  const pid = await eventually("the script's start", () => Number(readFileSync(w.path("pid"), "utf8")));
  w.progress?.cancel?.();
  await planning;
  assert.deepEqual(w.messages, []);
  assert.throws(() => process.kill(pid, 0), /ESRCH/);
});
