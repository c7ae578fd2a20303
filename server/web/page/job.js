// One job: where it stands, and a tab for each thing that it has. A tab has an `element` and a
// `refresh(run)`, and perhaps a `leave()` and an `enter()`.
import { get } from "./api.js";
import { CheckpointsTab } from "./checkpoints.js";
import { Curves } from "./curves.js";
import { h, patch } from "./dom.js";
import { EvaluationsTab } from "./evaluations.js";
import { EventsTab, LogsTab } from "./feeds.js";
import { count, counted, duration, number, percent, time } from "./format.js";
import { JobFileTab } from "./job_file.js";
import { groupLink, jobLink } from "./route.js";
import { Run } from "./run.js";
import { TimeTab } from "./time.js";
import { badge, meter, muted } from "./widgets.js";

const TABS = new Map([
  ["", ["Curves", Curves]],
  ["evaluations", ["Evaluations", EvaluationsTab]],
  ["time", ["Time", TimeTab]],
  ["events", ["Events", EventsTab]],
  ["logs", ["Logs", LogsTab]],
  ["checkpoints", ["Checkpoints", CheckpointsTab]],
  ["file", ["Job file", JobFileTab]],
]);

export class JobView {
  #id;
  #wake;
  #run = new Run();
  #tabs = new Map();
  #tab;
  #summary = h("div");
  #links = h("nav", { class: "tabs", "aria-label": "The job's tabs" });
  #body = h("div");

  constructor(id, wake) {
    this.#id = id;
    this.#wake = wake;
    this.element = h("div", { hidden: true }, this.#summary, this.#links, this.#body);
  }

  show(name) {
    if (!TABS.has(name)) name = "";
    const link = ([key, [title]]) => h("a", { href: jobLink(this.#id, key), "aria-current": key === name && "page" }, title);
    patch(this.#links, [...TABS].map(link));
    const [, Tab] = TABS.get(name);
    if (!this.#tabs.has(name)) this.#tabs.set(name, new Tab(this.#wake));
    this.#tab?.leave?.();
    this.#tab = this.#tabs.get(name);
    this.#body.replaceChildren(this.#tab.element);
    this.#tab.enter?.();
  }

  async refresh() {
    const job = (this.#run.job = await get("job", { job: this.#id }));
    if (!this.element.isConnected) return;
    document.title = `${job.name} · ${job.state} · vlactl`;
    patch(this.#summary, summary(job));
    this.element.hidden = false;
    await this.#tab.refresh(this.#run);
  }
}

function tile(title, value, note) {
  return h("div", {}, h("dt", {}, title), h("dd", {}, value), h("dd", { class: "note" }, note));
}

function tiles(job) {
  const { step, total_steps, seconds_per_step, seconds, best } = job;
  const total = Object.values(seconds).reduce((sum, part) => sum + part);
  const left = job.state === "running" ? (total_steps - step) * seconds_per_step : 0;
  const steps = [count(step), total_steps > 0 && muted(` / ${count(total_steps)}`)];
  const failures = job.failures > 0 && `${counted(job.failures, "failure")} so far`;
  return [
    tile("Step", steps, total_steps > 0 && meter(step / total_steps)),
    tile("Loss", number(job.loss), job.epoch > 0 && `in epoch ${count(Math.ceil(job.epoch))}`),
    best && tile(`Best ${best.metric}`, number(best.value), `at step ${count(best.step)}`),
    tile("Step time", seconds_per_step > 0 ? duration(seconds_per_step) : "–", left >= 1 && `${duration(Math.round(left))} left`),
    tile("Wall time", total > 0 ? duration(total) : "–", total > 0 && `${percent(seconds.training / total)} goodput`),
    tile("Attempt", job.attempt || "–", failures),
  ];
}

function summary(job) {
  const workers = [...new Set(job.workers)];
  const where = workers.length > 3 ? counted(workers.length, "worker") : workers.join(", ");
  const facts = [
    job.id,
    job.family,
    job.group && h("a", { href: groupLink(job.group) }, job.group),
    where && `${counted(job.workers.length, "rank")} on ${where}`,
    `submitted by ${job.owner}, ${time(job.submitted_ms)}`,
    job.stopped_early && "stopped early",
  ];
  return [
    h(
      "div",
      { class: "heading" },
      h("h1", {}, job.name || job.id),
      badge(job.state),
      h("span", { class: "facts" }, facts.filter(Boolean).map((fact) => h("span", {}, fact))),
    ),
    job.error && h("p", { class: "notice bad" }, job.error),
    job.waiting_for && h("p", { class: "notice" }, `It is waiting for ${job.waiting_for}.`),
    h("dl", { class: "card tiles" }, tiles(job)),
  ];
}
