import assert from "node:assert/strict";
import { test } from "node:test";

import { marksOfFindings } from "../src/marks";
import { Workspace } from "./workspace";

test("each change goes to its line, and what has no line on this machine stays in the finding's text", (t) => {
  const w = new Workspace(t);
  const [odd, model, train] = [w.write("a:1: b.py", ""), w.write("model.py", ""), w.write("train.py", "")];
  const finding = { title: "Title", saving_percent: null, evidence: [{ text: "Evidence" }] };
  const findings = [
    {
      ...finding,
      id: "placed",
      changes: ["Anywhere", "a:1: b.py:7: x[0:1]: first", `${model}:3 (<module>): second`],
      places: [
        { change: 1, file: "a:1: b.py", line: 7, advice: "x[0:1]: first" },
        { change: 2, file: model, line: 3, advice: "second" },
      ],
    },
    {
      ...finding,
      id: "elsewhere",
      saving_percent: { low: 3.333, high: 10 },
      changes: ["/not/here.py:5: third"],
      places: [{ change: 0, file: "/not/here.py", line: 5, advice: "third" }],
    },
  ];
  assert.deepEqual(marksOfFindings({ headline: "", findings }, w.folder, train), [
    { file: odd, line: 7, id: "placed", severity: "warning", message: "Title: x[0:1]: first\nEvidence\nAnywhere" },
    { file: model, line: 3, id: "placed", severity: "information", message: "Title: second" },
    {
      file: train,
      line: 1,
      id: "elsewhere",
      severity: "warning",
      message: "Title\nEstimated saving: 3.33 to 10% of the job's time\nEvidence\n/not/here.py:5: third",
    },
  ]);
});
