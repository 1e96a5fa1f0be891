import assert from "node:assert/strict";
import { chmodSync, existsSync, mkdirSync, readdirSync, symlinkSync } from "node:fs";
import { test } from "node:test";

import { manifest, Uri } from "./stand_in";
import { CONFIG, eventually, UNIDLE, Workspace } from "./workspace";

test("the manifest offers exactly the commands that exist, and restricts every setting", (t) => {
  const { commands, menus, configuration } = manifest.contributes;
  const registered = [...new Workspace(t).commands.keys()].sort();
  assert.deepEqual(commands.map(({ command }) => command).sort(), registered);
  for (const { command } of Object.values(menus).flat()) {
    assert.ok(registered.includes(command), command);
  }
  assert.deepEqual(
    manifest.capabilities.untrustedWorkspaces.restrictedConfigurations,
    Object.keys(configuration.properties),
  );
});

test("nothing runs or is written until the workspace is trusted", async (t) => {
  const w = new Workspace(t);
  w.trusted = false;
  w.settings.path = w.write("program", "#!/bin/sh\ntouch ran\n");
  w.open("train.py", "");
  for (const handler of w.commands.values()) {
    await handler();
    w.told("warning", /until you trust/);
  }
  assert.equal(w.messages.length, w.commands.size);
  assert.deepEqual(readdirSync(w.folder), ["program", "train.py"]);
  w.told("warning", /trust/).click("Manage Trust");
  assert.deepEqual(await eventually("the trust page", () => w.executed[0]), ["workbench.trust.manage"]);

  w.trusted = true;
  await w.command("run");
  assert.ok(existsSync(w.path("ran")));
});

test("a missing unidle is named, with the way to its setting", async (t) => {
  const w = new Workspace(t);
  w.open("train.py", "");
  w.settings.path = "unidle-that-is-not-installed";
  for (const command of ["plan", "run"]) {
    await w.command(command);
    w.told("error", /^unidle-that-is-not-installed is not on the editor's PATH\. Install unidle, or set unidle\.path/);
  }
  w.settings.path = "bin/unidle";
  await w.command("plan");
  w.told("error", /^There is no program at \/.*\/bin\/unidle\./).click("Open Setting");
  assert.deepEqual(await eventually("the settings", () => w.executed[0]), [
    "workbench.action.openSettings",
    "unidle.path",
  ]);
  chmodSync(w.write("bin/unidle", ""), 0o644);
  await w.command("plan");
  w.told("error", /could not be started.*EACCES/);
});

test("unidle's path may be relative to the workspace", async (t) => {
  const w = new Workspace(t);
  mkdirSync(w.path("my tools"));
  symlinkSync(UNIDLE, w.path("my tools/unidle"));
  w.settings.path = "my tools/unidle";
  w.open("models/config.json", CONFIG);
  await w.command("plan");
  w.told("information", /^Cheapest/);
});

test("another program, or a later schema, is not misread", async (t) => {
  const w = new Workspace(t);
  w.open("config.json", CONFIG);
  w.settings.path = "true";
  await w.command("plan");
  w.told("error", /^The output of true is not a plan/);
  w.settings.path = w.write("later", `#!/bin/sh\necho '{"schema": 2}'\n`);
  await w.command("plan");
  w.told("error", /schema 2.*Update the extension/);
});

test("a bad setting is refused by name before anything starts", async (t) => {
  const w = new Workspace(t);
  w.open("train.py", "");
  const cases: [string, unknown, RegExp][] = [
    ["path", "", /unidle\.path must be/],
    ["launcher", [], /unidle\.launcher must name/],
    ["launcher", "python3", /unidle\.launcher must be a list/],
    ["scriptArguments", ["--epochs", 10], /unidle\.scriptArguments must be a list of strings/],
    ["run.flags", ["--trace-steps 3"], /"--trace-steps 3" as one item/],
    ["run.flags", ["--report=mine.json"], /Take --report out of unidle\.run\.flags/],
    ["run.flags", ["--", "true"], /Take -- out of/],
  ];
  for (const [name, value, want] of cases) {
    w.settings = { path: UNIDLE, [name]: value };
    await w.command("run");
    assert.deepEqual(w.told("error", want).buttons, ["Open Setting"]);
  }
  assert.equal(w.output, "");
});

test("commands say what they need", async (t) => {
  const w = new Workspace(t);
  w.active = new Uri("untitled", "new.py");
  const wants = {
    plan: /^Open a saved/,
    run: /^Open a saved/,
    submit: /no plan to submit/,
    openReport: /no report yet/,
  };
  for (const [command, want] of Object.entries(wants)) {
    await w.command(command);
    w.told("error", want);
  }
  await w.command("stop");
  w.told("information", /Nothing is running/);
});

test("changed files are saved first, and one that cannot be stops the command", async (t) => {
  const w = new Workspace(t);
  w.open("config.json", "{}");
  const uri = Uri.file(w.path("config.json"));
  w.documents = [{ uri, isDirty: true, save: () => Promise.resolve(false) }];
  await w.command("plan");
  w.told("error", /could not be saved/);
  w.documents = [{ uri, isDirty: true, save: () => Promise.resolve(w.write("config.json", CONFIG) !== "") }];
  await w.command("plan");
  w.told("information", /^Cheapest/);
});
