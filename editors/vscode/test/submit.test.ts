import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { existsSync, readFileSync, writeFileSync } from "node:fs";
import { type TestContext, test } from "node:test";

import { CONFIG, eventually, ODD_WORDS, UNIDLE, Workspace } from "./workspace";

/** A workspace with a plan and an open script. Its `sbatch` only keeps what it is given, and it has no other cluster. */
async function planned(t: TestContext, flags = ["--tokens", "1B"]): Promise<Workspace> {
  const w = new Workspace(t);
  w.write("bin/sbatch", '#!/bin/sh\ncat "$2" >>sent\necho 42\n');
  const { PATH = "" } = process.env;
  Object.assign(process.env, { PATH: `${w.path("bin")}:${PATH}`, KUBECONFIG: w.write("kubeconfig", "") });
  t.after(() => (process.env.PATH = PATH));
  w.settings["plan.configFlags"] = ["--gpu", "H100,L40S", "--gpus", "1", ...flags];
  w.open("config.json", CONFIG);
  await w.command("plan");
  w.open("train.py", "");
  return w;
}

async function previewed(t: TestContext): Promise<Workspace> {
  const w = await planned(t);
  w.settings.scriptArguments = ODD_WORDS;
  w.answers = ["1 x L40S", "Slurm"];
  await w.command("submit");
  w.told("information", /once you confirm/);
  return w;
}

test("what is sent is what was shown, and only after the dialog's yes", async (t) => {
  const w = await previewed(t);
  const offer = w.told("information", /Slurm/);
  assert.match(w.texts[0] ?? "", /#SBATCH .*l40s/);
  assert.match(
    w.lists[0]?.[0]?.detail ?? "",
    /^Estimated for the job: [\d.]+ to [\d.]+ h, [\d.]+ to [\d.]+ USD at assumed prices\./,
  );

  await w.command("submit");
  assert.match(
    w.dialogs[0] ?? "",
    /^Submit unidle-\w+ to Slurm\?\n1 x L40S.*\nEstimated.*\nCommand: python3 train\.py "two words" "" .*"line\\nbreak"/,
  );
  assert.match(w.dialogs[0] ?? "", /\nTime limit: [\d.]+ h\nWarning: .*guess/);
  assert.ok(!existsSync(w.path("sent")));

  w.answers = ["Submit"];
  await w.command("submit");
  w.told("information", /^Submitted unidle-\w+ to Slurm as 42$/);
  w.answers = ["Submit"];
  offer.click("Submit…");
  await eventually("the refusal", () => w.messages.at(-1)?.text.includes("confirmed before"));
  assert.equal(w.dialogs.length, 2);
  assert.equal(readFileSync(w.path("sent"), "utf8"), w.texts[0]);
});

test("two dialogs for one preview send one job", async (t) => {
  const w = await previewed(t);
  w.answers = ["Submit", "Submit"];
  await Promise.all([w.command("submit"), w.command("submit")]);
  assert.equal(w.dialogs.length, 2);
  assert.equal(readFileSync(w.path("sent"), "utf8"), w.texts[0]);
});

test("later changes to the settings or the plan do not change what is sent", async (t) => {
  const w = await previewed(t);
  const preview = w.active;
  w.settings = { ...w.settings, scriptArguments: [], "submit.flags": ["--account", "other"], "plan.configFlags": [] };
  w.open("config.json", CONFIG);
  await w.command("plan");
  w.answers = ["Submit"];
  await w.command("submit", preview);
  assert.equal(readFileSync(w.path("sent"), "utf8"), w.texts[0]);
});

test("nothing is sent if unidle would now send something else", async (t) => {
  const w = await planned(t);
  const wrapper = (words: string) => w.write("unidle", `#!/bin/sh\nexec "${UNIDLE}" "$@" ${words}\n`);
  w.settings.path = wrapper("");
  w.answers = ["1 x", "Slurm", "Submit"];
  await w.command("submit");
  w.whileAsking = () => wrapper("more");
  await w.command("submit");
  w.told("error", /no longer what was shown/);
  assert.ok(!existsSync(w.path("sent")));
});

test("the dialog names the cluster, and nothing is sent if that changes", async (t) => {
  const w = await planned(t);
  const cluster = (name: string) => w.write("bin/scontrol", `#!/bin/sh\necho "ClusterName = ${name}"\n`);
  cluster("north");
  w.answers = ["1 x", "Slurm", "Submit"];
  await w.command("submit");
  w.whileAsking = () => cluster("south");
  await w.command("submit");
  assert.match(w.dialogs[0] ?? "", /\nCluster: north\n/);
  w.told("error", /no longer the one that was shown/);
  assert.ok(!existsSync(w.path("sent")));
});

test("--apply in the settings cannot skip the confirmation", async (t) => {
  const w = await planned(t);
  for (const flag of ["--apply", "--apply=true"]) {
    w.settings["submit.flags"] = [flag];
    w.answers = ["1 x", "Slurm"];
    await w.command("submit");
    w.told("error", /^Take --apply out of unidle\.submit\.flags/);
  }
  assert.ok(!existsSync(w.path("sent")));
});

test("the scheduler's refusal is shown", async (t) => {
  const w = await previewed(t);
  w.write("bin/sbatch", "#!/bin/sh\necho 'sbatch: error: Invalid account' >&2\nexit 1\n");
  w.answers = ["Submit"];
  await w.command("submit");
  w.told("error", /to Slurm failed.*Invalid account/s);
});

test("it asks for a script and a time limit that the plan lacks, and backing out shows nothing", async (t) => {
  const w = await planned(t, []);
  w.active = undefined;
  const answers = ["1 x", "Slurm", w.write("jobs/other.py", ""), "90m"];
  for (const count of answers.keys()) {
    w.answers = answers.slice(0, count);
    await w.command("submit");
  }
  assert.deepEqual([w.texts.length, w.messages.length], [0, 1]);
  w.answers = answers;
  await w.command("submit");
  assert.match(w.texts[0] ?? "", /--time=0-01:30:00\n.*jobs\/other\.py/s);
});

test("the target and flags come from the settings", async (t) => {
  const w = await planned(t);
  w.settings["submit.target"] = "kubernetes";
  w.answers = ["1 x"];
  await w.command("submit");
  w.told("error", /^unidle: .*--image/);
  w.settings["submit.flags"] = ["--image", "pytorch/pytorch", "--name", "mine"];
  w.answers = ["1 x"];
  await w.command("submit");
  assert.match(w.active?.fsPath ?? "", /mine\.yaml$/);
  assert.match(w.texts[0] ?? "", /kind: "?Job.*pytorch\/pytorch/s);
});

test("an open saved plan is used in place of the last one, unless it is damaged", async (t) => {
  const w = await planned(t);
  w.write("prices.csv", "gpu,gpus,price_per_gpu_hour,provider\nA100,1,1.5,$(zap)\n");
  const flags = ["--tokens", "1B", "--offers", "prices.csv", "--gpus", "1", "--json"];
  const saved = execFileSync(UNIDLE, ["plan", "config.json", ...flags], { cwd: w.folder, encoding: "utf8" });
  for (const text of [saved, `\ufeff${saved.replaceAll("\n", "\r\n")}`]) {
    w.open("plan.json", text);
    w.answers = ["1 x A100", "SkyPilot", w.path("train.py")];
    await w.command("submit");
    assert.match(w.texts.pop() ?? "", /accelerators: .*A100/);
  }
  assert.match(w.lists[0]?.[0]?.label ?? "", /\$\u200b\(zap\)/);

  w.open("plan.json", saved.slice(0, 500));
  await w.command("submit");
  w.told("error", /plan\.json is not a plan/);
  writeFileSync(w.path("plan.json"), saved.replaceAll('"offer"', '"other"'));
  await w.command("submit");
  w.told("error", /plan\.json has an option without/);
  writeFileSync(w.path("plan.json"), `\ufeff${saved}`, "utf16le");
  await w.command("submit");
  w.told("error", /plan\.json is not a plan/);
});
