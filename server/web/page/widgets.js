// Pieces that several views show.
import { h } from "./dom.js";
import { count, number } from "./format.js";
import { jobLink } from "./route.js";

// A column is {title, cell(row), class}. The class "num" aligns right, and "extra" is left out of
// a narrow window.
export function table(label, columns, rows, key) {
  const head = columns.map((column) => h("th", { class: column.class, scope: "col" }, column.title));
  const cells = (row) => columns.map((column) => h("td", { class: column.class }, column.cell(row)));
  const body = rows.map((row) => h("tr", { "data-key": key?.(row) }, cells(row)));
  return h(
    "div",
    { class: "card scroll" },
    h("table", { "aria-label": label }, h("thead", {}, h("tr", {}, head)), h("tbody", {}, body)),
  );
}

export const empty = (...text) => h("p", { class: "card empty" }, text);

export const muted = (...text) => h("span", { class: "muted" }, text);

export const badge = (state) => h("span", { class: "badge", "data-state": state }, state);

export const swatch = (color) => h("span", { class: "swatch", style: { background: color } });

export const jobName = (job) => [h("a", { href: jobLink(job.id) }, job.name || job.id), " ", muted(job.id)];

export function meter(share) {
  const width = `${100 * Math.min(share, 1)}%`;
  return h("div", { class: "meter" }, h("div", { style: { width } }));
}

export function progress(job) {
  if (!job.total_steps) return count(job.step);
  return [count(job.step), muted(` / ${count(job.total_steps)}`), meter(job.step / job.total_steps)];
}

// Its best result, or else what its suites last found.
export function result(job) {
  const { best, results } = job;
  if (best) return [`${best.metric} ${number(best.value)}`, muted(` at ${count(best.step)}`)];
  return results.map(({ suite, headline }) => h("div", {}, muted(`${suite} `), headline));
}

// The first row has the title and `beside`.
export const heading = (title, ...beside) => h("div", { class: "heading" }, h("h2", {}, title), beside);

export function checkbox(label, checked, onchange) {
  const input = h("input", { type: "checkbox", checked, onchange: (e) => onchange(e.target.checked) });
  return h("label", {}, input, label);
}

export function searchBox(label, oninput) {
  const attributes = { type: "search", placeholder: label, "aria-label": label };
  return h("input", { ...attributes, oninput: (event) => oninput(event.target.value) });
}
