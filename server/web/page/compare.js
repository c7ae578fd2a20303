// Several jobs' curves over one another, and the settings in which they differ.
import { get } from "./api.js";
import { Curves } from "./curves.js";
import { h, patch } from "./dom.js";
import { count, counted, number } from "./format.js";
import { lineStyle } from "./metrics.js";
import { Run } from "./run.js";
import { badge, heading, jobName, muted, progress, result, table } from "./widgets.js";

// More than these get a table of their own, with a row for each.
const SETTINGS_AS_COLUMNS = 4;

export class CompareView {
  #which;
  #wake;
  #runs = new Map();
  #hidden = new Set();
  #curves;
  #top = h("div");
  #settings = h("section");

  // `which` is {jobs: "ID,ID"} or {group}.
  constructor(which, wake) {
    this.#which = which;
    this.#wake = wake;
    this.#curves = new Curves(wake);
    document.title = `${which.group ?? "Comparison"} · vlactl`;
    this.element = h("div", { hidden: true }, this.#top, this.#settings, this.#curves.element);
  }

  async refresh() {
    const { jobs, total, differences } = await get("comparison", this.#which);
    const entries = jobs.map((job, index) => {
      if (!this.#runs.has(job.id)) this.#runs.set(job.id, new Run());
      const run = Object.assign(this.#runs.get(job.id), { job });
      const unique = job.name && jobs.filter(({ name }) => name === job.name).length === 1;
      return { run, index, label: unique ? job.name : job.id, ...lineStyle(index) };
    });
    const inline = differences.length <= SETTINGS_AS_COLUMNS;
    const note = total > jobs.length ? `the first ${jobs.length} of ${count(total)} jobs` : counted(total, "job");
    patch(
      this.#top,
      h("div", { class: "heading" }, h("h1", {}, this.#which.group ?? "Comparison"), muted(note, differences.length === 0 && total > 1 && ", with the same settings")),
      total > jobs.length && whereTheOthersAre(this.#which.group),
      this.#legend(entries, inline ? differences : []),
    );
    patch(this.#settings, !inline && settingsTable(entries, differences));
    this.element.hidden = false;
    await this.#curves.overlay(entries.filter(({ run }) => !this.#hidden.has(run.job.id)));
  }

  #legend(entries, differences) {
    const toggle = ({ run: { job }, label }) => {
      const onchange = ({ target }) => {
        if (target.checked) this.#hidden.delete(job.id);
        else this.#hidden.add(job.id);
        this.#wake();
      };
      return h("input", { type: "checkbox", "aria-label": `Show ${label}`, checked: !this.#hidden.has(job.id), onchange });
    };
    const columns = [
      { title: "", class: "tight", cell: toggle },
      { title: "Job", class: "name", cell: (entry) => [lineSwatch(entry), jobName(entry.run.job)] },
      ...differences.map(({ key, values }) => ({ title: key, class: "setting", cell: ({ index }) => values[index] })),
      { title: "State", class: "extra", cell: ({ run }) => badge(run.job.state) },
      { title: "Step", class: "steps extra", cell: ({ run }) => progress(run.job) },
      { title: "Loss", class: "num", cell: ({ run }) => number(run.job.loss) },
      { title: "Result", class: "extra", cell: ({ run }) => result(run.job) },
    ];
    return table("Jobs", columns, entries);
  }
}

function whereTheOthersAre(group) {
  const command = h("code", {}, `vlactl compare ${group ?? "JOB..."}`);
  return h("p", { class: "muted" }, "To draw others, tick them under ", h("a", { href: "#/" }, "Jobs"), ". ", command, " lists them all.");
}

// A piece of the job's line, as colours repeat and only the dash then tells jobs apart.
function lineSwatch({ color, dash: [on = 1, off = 0] }) {
  const background = `repeating-linear-gradient(90deg, var(${color}) 0 ${on}px, transparent 0 ${on + off}px)`;
  return h("span", { class: "swatch line", style: { background } });
}

function settingsTable(entries, differences) {
  const columns = entries.map(({ label, color, dash, index }) => (
    { title: [lineSwatch({ color, dash }), label], class: "setting", cell: ({ values }) => values[index] }));
  const list = table("Settings that differ", [{ title: "Key", class: "setting", cell: ({ key }) => key }, ...columns], differences);
  return [heading("Settings that differ", muted(count(differences.length))), h("div", { class: "capped" }, list)];
}
