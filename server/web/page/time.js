// Where a job's steps and its wall time go.
import { h, patch } from "./dom.js";
import { duration, percent } from "./format.js";
import { lineStyle } from "./metrics.js";
import { empty, heading, muted, swatch, table } from "./widgets.js";

const PHASES = [
  ["forward_seconds", "Forward", "The model's forward passes"],
  ["backward_seconds", "Backward", "Its backward passes"],
  ["optimizer_seconds", "Optimizer", "Clipping and the update"],
  ["data_seconds", "Data", "Waiting for batches"],
  ["reduce_seconds", "Other ranks", "Waiting for exchanges, and for slower ranks"],
  ["checkpoint_seconds", "Checkpoints", "Held up by saves"],
  ["encoding_seconds", "Encoders", "The outputs of frozen encoders"],
  ["generation_seconds", "Generation", "Answers and their grades"],
];

const WALL_PARTS = [
  ["training", "Training", "Steps that count"],
  ["starting", "Starting", "Loading data and weights, and stopping"],
  ["lost_steps", "Lost steps", "Steps that had to be done again"],
  ["checkpoints", "Checkpoints", "Held up by saves"],
  ["waiting", "Waiting", "For slots, after the first start"],
];

// A part is {title, meaning, seconds}.
function breakdown(label, given) {
  const parts = given.map((part, i) => ({ color: `var(${lineStyle(i).color})`, ...part })).filter(({ seconds }) => seconds >= 0);
  const total = parts.reduce((sum, { seconds }) => sum + seconds, 0);
  const piece = ({ title, seconds, color }) => h("div", { title, style: { width: `${(100 * seconds) / total}%`, background: color } });
  const columns = [
    { title: "Part", class: "steps", cell: ({ color, title }) => [swatch(color), title] },
    { title: "", class: "extra", cell: ({ meaning }) => muted(meaning) },
    { title: "Time", class: "num", cell: ({ seconds }) => duration(seconds) },
    { title: "Share", class: "num", cell: ({ seconds }) => percent(seconds / total) },
  ];
  return [h("div", { class: "stack", "aria-hidden": "true" }, parts.map(piece)), table(label, columns, parts)];
}

function stepTime(metrics) {
  const sum = (name, of) => metrics.get(name)?.reduce((total, point) => total + (point.count && of(point)), 0);
  const steps = sum("step_seconds", (point) => point.count);
  const mean = (name) => sum(name, (point) => point.value * point.count) / steps;
  if (!(mean("step_seconds") > 0)) return [heading("Step time"), empty("The job has reported no step times.")];
  const parts = PHASES.map(([name, title, meaning]) => ({ title, meaning, seconds: mean(name) }));
  const top = heading("Step time", muted(`${duration(mean("step_seconds"))} on average, on rank 0`));
  if (!parts.some(({ seconds }) => seconds > 0)) return [top, empty("The job does not report a step's phases.")];
  const seconds = Math.max(parts.reduce((rest, part) => rest - (part.seconds || 0), mean("step_seconds")), 0);
  return [top, breakdown("Step time", [...parts, { title: "The rest", meaning: "Between the phases", seconds, color: "var(--muted)" }])];
}

function wallTime({ seconds }) {
  const total = Object.values(seconds).reduce((sum, part) => sum + part);
  if (total === 0) return [heading("Wall time"), empty("The job has not started.")];
  const parts = WALL_PARTS.map(([name, title, meaning]) => ({ title, meaning, seconds: seconds[name] }));
  return [heading("Wall time", muted(`${duration(total)}, without pauses`)), breakdown("Wall time", parts)];
}

export class TimeTab {
  element = h("div", { class: "halves" });

  async refresh(run) {
    await run.loadSeries(null);
    patch(this.element, h("section", {}, stepTime(run.metrics)), h("section", {}, wallTime(run.job)));
  }
}
