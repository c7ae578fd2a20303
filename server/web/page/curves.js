// The charts of one job or of several, and the controls that they share.
import { Chart } from "./chart.js";
import { arrange, h, patch } from "./dom.js";
import { count } from "./format.js";
import { isVideo, mediaFigure } from "./media.js";
import { recall, remember } from "./memory.js";
import { chartGroups, lineStyle, suiteTitle } from "./metrics.js";
import { checkbox, empty, heading, searchBox } from "./widgets.js";

const CHARTS_AT_FIRST = 12;
const FILMED_JOBS = 3;
const LEAST_ZOOM_STEPS = 8;

export class Curves {
  #wake;
  #options = { smoothing: 0.6, log: false, fit: false, ...recall("curves") };
  #filter = "";
  #zoom = null;
  #shown = [];
  #groups = [];
  // By title: {element, head, grid, films, limit, charts}, with the charts by name.
  #sections = new Map();
  #status = h("span", { class: "row spring end" });
  #body = h("div");

  constructor(wake) {
    this.#wake = wake;
    this.element = h("div", {}, this.#toolbar(), this.#body, h("p", { class: "muted" }, Chart.HELP));
  }

  refresh(run) {
    return this.overlay([{ run, label: "", ...lineStyle(0) }]);
  }

  // `shown` are {run, label, color, dash}.
  async overlay(shown) {
    const loads = shown.flatMap(({ run }) => [run.loadSeries(this.#zoom, shown.length), run.loadEvaluations()]);
    await Promise.all(loads);
    const versions = (entries) => entries.map(({ run, version }) => `${run.job.id} ${version}`).join();
    const now = shown.map((entry) => ({ ...entry, version: entry.run.version }));
    if (this.#body.firstChild && versions(now) === versions(this.#shown)) return;
    this.#shown = now;
    this.#groups = chartGroups(shown);
    this.#render();
  }

  #toolbar() {
    const set = (name) => (value) => {
      this.#options[name] = value;
      remember("curves", this.#options);
      this.#render();
    };
    const { smoothing, log, fit } = this.#options;
    const amount = h("output", { "aria-hidden": "true" }, smoothing.toFixed(2));
    const oninput = ({ target }) => {
      amount.textContent = target.valueAsNumber.toFixed(2);
      set("smoothing")(target.valueAsNumber);
    };
    const slider = h("input", { type: "range", min: 0, max: 0.99, step: 0.01, value: smoothing, oninput });
    const search = searchBox("Filter metrics", (text) => {
      this.#filter = text.trim().toLowerCase();
      this.#render();
    });
    return h(
      "div",
      { class: "toolbar" },
      search,
      h("span", { class: "row" }, h("label", {}, "Smoothing", slider), amount),
      checkbox("Log scale", log, set("log")),
      checkbox("Ignore outliers", fit, set("fit")),
      this.#status,
    );
  }

  #wholeRange() {
    const ends = this.#shown.flatMap(({ run }) => [run.job.step, run.metrics.get("loss")?.at(-1)?.last ?? 0]);
    return [0, Math.max(...ends, 1)];
  }

  #zoomTo(range) {
    const [, end] = this.#wholeRange();
    const width = range ? Math.max(Math.round(range[1] - range[0]), LEAST_ZOOM_STEPS) : end;
    const first = range && Math.round(Math.min(Math.max(range[0], 0), end - width));
    this.#zoom = width < end ? [first, first + width] : null;
    this.#render();
    this.#wake();
  }

  #marks() {
    return this.#shown.flatMap(({ run, label, color }) => {
      const whose = label && `${label}: `;
      const restarts = run.restarts.map(({ attempt, step }) => (
        { kind: "restart", step, text: `${whose}attempt ${attempt} went on from step ${count(step)}` }));
      const checkpoints = run.checkpoints.map((step) => (
        { kind: "checkpoint", step, text: `${whose}checkpoint of step ${count(step)}` }));
      return [...restarts, ...checkpoints].map((mark) => ({ ...mark, color: label ? color : `--${mark.kind}` }));
    });
  }

  #section(title) {
    if (!this.#sections.has(title)) {
      const [head, grid, films] = [h("div"), h("div", { class: "charts" }), h("div", { class: "films" })];
      const element = h("section", { "aria-label": title }, head, grid);
      this.#sections.set(title, { element, head, grid, films, limit: CHARTS_AT_FIRST, charts: new Map() });
    }
    return this.#sections.get(title);
  }

  // The newest rollout of a suite, or of each job's.
  #films(title) {
    return this.#shown.slice(0, FILMED_JOBS).map(({ run, label }) => {
      const filmed = run.evaluations.findLast(({ suite, media }) => suiteTitle(suite) === title && media.some(isVideo));
      const caption = `${label ? `${label}:` : "A"} rollout at step ${count(filmed?.step)}`;
      return filmed && mediaFigure(run, filmed, filmed.media.find(isVideo), () => this.#render(), caption);
    });
  }

  #renderGroup(title, matching, view) {
    const section = this.#section(title);
    const showMore = () => {
      section.limit *= 4;
      this.#render();
    };
    const hidden = matching.length - section.limit;
    patch(section.head, heading(title, hidden > 0 && h("button", { onclick: showMore }, `${count(hidden)} more`)));
    const charts = matching.slice(0, section.limit).map(({ name, lines }) => {
      if (!section.charts.has(name)) section.charts.set(name, new Chart(name, (range) => this.#zoomTo(range)));
      section.charts.get(name).update(lines, view);
      return section.charts.get(name).element;
    });
    patch(section.films, this.#films(title));
    arrange(section.grid, [charts[0], section.films, ...charts.slice(1)]);
    return section.element;
  }

  #render() {
    const view = { ...this.#options, range: this.#zoom ?? this.#wholeRange(), marks: this.#marks() };
    const sections = this.#groups.flatMap(({ title, charts }) => {
      const matching = charts.filter(({ name }) => `${title} ${name}`.toLowerCase().includes(this.#filter));
      return matching.length > 0 ? [this.#renderGroup(title, matching, view)] : [];
    });
    const nothing = this.#filter ? "No metric matches." : this.#zoom ? "No step is in this range." : "There are no steps yet.";
    arrange(this.#body, sections.length > 0 ? sections : [empty(nothing)]);
    patch(
      this.#status,
      h("span", { class: "key restart" }, "restart"),
      h("span", { class: "key checkpoint" }, "checkpoint"),
      this.#zoom && h("button", { onclick: () => this.#zoomTo(null) }, `Steps ${this.#zoom.map(count).join(" to ")}: show all`),
    );
  }
}
