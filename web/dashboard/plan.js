import { ApiError } from "./api.js";
import { make } from "./dom.js";
import { bodyOf, fieldOf, fill, questionForm } from "./forms.js";
import { adoptReport } from "./reports.js";

/** @typedef {import("./forms.js").Field} Field */

const LARGEST_FILE_BYTES = 256 * 1024;
const EXAMPLE = JSON.stringify(
  {
    _comment: "A made-up model, to start from",
    model_type: "llama",
    hidden_size: 3072,
    intermediate_size: 10240,
    num_hidden_layers: 30,
    num_attention_heads: 24,
    num_key_value_heads: 8,
    max_position_embeddings: 16384,
    vocab_size: 64000,
  },
  null,
  2,
);

/** @type {Field[]} */
const TRAINING = [
  { key: "method", label: "Method", choices: { "": "All the weights", lora: "LoRA", qlora: "QLoRA" } },
  { key: "tokens", label: "Tokens to train on", hint: "such as 200M" },
  { key: "seq_len", label: "Tokens in a sample", hint: "up to 4096 by default" },
  { key: "deadline", label: "Deadline", hint: "such as 48h" },
  { key: "budget", label: "Budget", hint: "such as 5000" },
];
/** @type {Field[]} */
const SERVING = [
  { key: "input_tokens", label: "Tokens in a request", hint: "1024 by default" },
  { key: "output_tokens", label: "Tokens in its answer", hint: "256 by default" },
  { key: "batch", label: "Requests in flight", hint: "as many as fit" },
  { key: "ttft", label: "First token within", hint: "such as 500ms" },
  { key: "tpot", label: "Each later token within", hint: "such as 30ms" },
];
/** @type {Field[]} */
const HARDWARE = [
  { key: "gpu", label: "GPU models", hint: "such as H100,A100" },
  { key: "gpus", label: "Number of GPUs", hint: "whichever is best" },
  { key: "optimize", label: "Rank by", choices: { "": "Cost", time: "Time" } },
];

const workload = fieldOf({ key: "serve", label: "Job", choices: { "": "Training", yes: "Serving" } });
const training = TRAINING.map(fieldOf);
const serving = SERVING.map(fieldOf);
const file = make("input", { type: "file", accept: ".json,application/json", "aria-label": "Choose a config.json" });
const form = questionForm(
  "Which GPUs does a job need?",
  "Plan the job",
  make("p", { class: "note" }, "Memory, time and cost on each GPU, estimated from the model's shape."),
  make(
    "div",
    { class: "columns" },
    make(
      "div",
      { class: "fields" },
      fieldOf({ key: "config", label: "The model's config.json: paste it, or choose the file", rows: 11 }),
      make("div", { class: "field wide" }, file),
    ),
    make(
      "div",
      { class: "fields" },
      workload,
      ...training,
      ...serving,
      ...HARDWARE.map(fieldOf),
      fieldOf({ key: "flags", label: "Other flags of unidle plan", hint: "such as --precision fp8 --max-gpus 16" }),
    ),
  ),
);
const config = /** @type {HTMLTextAreaElement} */ (form.elements.namedItem("config"));
config.required = true;

/** @returns {void} */
function showWorkload() {
  const serves = workload.querySelector("select")?.value === "yes";
  training.forEach((field) => (field.hidden = serves));
  serving.forEach((field) => (field.hidden = !serves));
}

/** @returns {Promise<void>} */
async function readFile() {
  const chosen = file.files?.[0];
  if (chosen === undefined) {
    return;
  }
  if (chosen.size > LARGEST_FILE_BYTES) {
    file.value = "";
    file.setCustomValidity("This is too large for a config.json: the limit is 256 KiB.");
    file.reportValidity();
    return;
  }
  const bytes = new Uint8Array(await chosen.arrayBuffer());
  config.value = new TextDecoder(bytes[0] === 0xff && bytes[1] === 0xfe ? "utf-16le" : "utf-8").decode(bytes);
}

workload.addEventListener("change", showWorkload);
file.addEventListener("change", readFile);
for (const event of ["input", "focusout"]) {
  form.addEventListener(event, () => file.setCustomValidity(""));
}

/**
 * @param {string} text
 * @returns {unknown}
 */
function parseConfig(text) {
  try {
    return JSON.parse(text);
  } catch (error) {
    throw new ApiError(400, `the model's config is not JSON: ${/** @type {Error} */ (error).message}`);
  }
}

/** @type {import("./main.js").Page} */
export const plan = {
  label: "Plan",
  waiting: "Trying each GPU and layout",

  question(route) {
    fill(form, route, { config: EXAMPLE });
    showWorkload();
    return form;
  },

  async content(route, _status, visit) {
    if (!route.values.run) {
      return make("div");
    }
    const serves = route.values.serve === "yes";
    const fixed = { config: parseConfig(route.values.config ?? EXAMPLE), ...(serves ? { serve: true } : {}) };
    const body = bodyOf(route, [...(serves ? SERVING : TRAINING), ...HARDWARE], fixed);
    return adoptReport(await visit.ask("plan", { format: "html" }, body));
  },
};
