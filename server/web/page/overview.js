// The jobs, the queue and the workers.
import { get } from "./api.js";
import { h, patch } from "./dom.js";
import { count, counted, duration, number, time } from "./format.js";
import { compareLink, groupLink } from "./route.js";
import { badge, empty, heading, jobName, muted, progress, result, searchBox, table } from "./widgets.js";
import { poolSections } from "./workers.js";

const MAX_JOBS = 2000;

export class Overview {
  #wake;
  #filter = "";
  #limit = 25;
  #chosen = new Set();
  #queue = h("section");
  #jobs = h("section");
  #pool = h("section");
  #compare = h("button", { class: "primary", disabled: true }, "Compare");

  constructor(wake) {
    this.#wake = wake;
    document.title = "Jobs · vlactl";
    const search = searchBox("Filter by name, group, owner or state", (text) => {
      this.#filter = text;
      wake();
    });
    this.#compare.onclick = () => location.assign(compareLink([...this.#chosen]));
    const top = h("div", { class: "heading" }, h("h1", {}, "Jobs"), search, this.#compare);
    this.element = h("div", {}, top, this.#jobs, this.#queue, this.#pool);
  }

  async refresh() {
    const overview = await get("overview", { filter: this.#filter, limit: this.#limit });
    patch(this.#jobs, this.#jobTable(overview));
    patch(this.#queue, queueSection(overview));
    patch(this.#pool, poolSections(overview.pool, overview.jobs));
  }

  #choice(job) {
    const onchange = ({ target }) => {
      if (target.checked) this.#chosen.add(job.id);
      else this.#chosen.delete(job.id);
      this.#compare.disabled = this.#chosen.size < 2;
      this.#compare.textContent = this.#chosen.size < 2 ? "Compare" : `Compare ${this.#chosen.size}`;
    };
    const label = `Compare ${job.name} ${job.id}`;
    return h("input", { type: "checkbox", "aria-label": label, checked: this.#chosen.has(job.id), onchange });
  }

  #jobTable({ jobs, matching }) {
    if (jobs.length === 0) {
      if (this.#filter) return empty("No job matches.");
      return empty("No jobs yet. Start one with ", h("code", {}, "vlactl submit JOB.yaml"), ".");
    }
    const group = (job) => job.group && h("a", { href: groupLink(job.group) }, job.group);
    const columns = [
      { title: "", class: "tight", cell: (job) => this.#choice(job) },
      { title: "Job", class: "name", cell: jobName },
      jobs.some((job) => job.group) && { title: "Group", class: "extra", cell: group },
      { title: "State", cell: (job) => badge(job.state) },
      { title: "Step", class: "steps", cell: progress },
      { title: "Loss", class: "num extra", cell: (job) => number(job.loss) },
      { title: "Result", class: "extra", cell: result },
      { title: "Model", class: "extra", cell: (job) => job.family },
      { title: "Owner", class: "extra", cell: (job) => job.owner },
      { title: "Submitted", class: "num extra", cell: (job) => time(job.submitted_ms) },
    ];
    const showMore = () => {
      this.#limit = Math.min(4 * this.#limit, MAX_JOBS);
      this.#wake();
    };
    const more = this.#limit < MAX_JOBS && h("button", { onclick: showMore }, "Show more");
    return [
      table("Jobs", columns.filter(Boolean), jobs, (job) => job.id),
      matching > jobs.length && h("p", { class: "row" }, muted(`${count(jobs.length)} of ${count(matching)}`), more),
    ];
  }
}

function queueSection({ queue, waiting, now_ms }) {
  if (waiting === 0) return [heading("Queue"), empty("No job is waiting.")];
  const waited = (job) => duration(Math.max(Math.round((now_ms - job.queued_ms) / 1000), 1));
  const columns = [
    { title: "#", class: "num tight", cell: (job) => queue.indexOf(job) + 1 },
    { title: "Job", class: "name", cell: jobName },
    { title: "Waits for", cell: (job) => job.waiting_for },
    { title: "Priority", class: "num extra", cell: (job) => job.priority },
    { title: "Ranks", class: "num extra", cell: (job) => job.ranks },
    { title: "Waited", class: "num extra", cell: waited },
  ];
  return [heading("Queue", muted(counted(waiting, "job"))), table("Queue", columns, queue, (job) => job.id)];
}
