// One metric's chart, with what the pointer and the keyboard do to it.
import { h, patch } from "./dom.js";
import { count, number } from "./format.js";
import { Plot } from "./plot.js";
import { nearest, smoothed } from "./scale.js";
import { muted, swatch } from "./widgets.js";

const MARK_REACH_PX = 6;
const LEAST_DRAG_PX = 6;

export class Chart {
  static HELP =
    "Drag across a chart to zoom, and double-click to see it all. On a chart that has the focus, " +
    "the arrows read its values, + and - zoom, 0 shows all, and Enter enlarges it.";

  #name;
  #onZoom;
  #lines = [];
  #view;
  #plot = null;
  #seen = false;
  // The step whose values are shown, and the one at which a drag began.
  #cursor = null;
  #dragFrom = null;
  #latest = h("span", { class: "latest" });
  #canvas = h("canvas", { tabindex: 0, role: "img" });
  #overlay = h("div", { class: "overlay" });
  #tip = h("div", { class: "tip", role: "status" });
  #enlarge;

  // `onZoom` gets a range of steps, or null for all.
  constructor(name, onZoom) {
    this.#name = name;
    this.#onZoom = onZoom;
    const button = { class: "quiet enlarge", title: "Enlarge", "aria-label": `Enlarge ${name}`, "aria-pressed": "false" };
    this.#enlarge = h("button", { ...button, tabindex: -1, onclick: () => this.#toggleSize() });
    this.element = h(
      "figure",
      { class: "card chart", "data-metric": name },
      h("figcaption", {}, h("h3", { title: name }, name), this.#latest, this.#enlarge),
      h("div", { class: "plot" }, this.#canvas, this.#overlay, this.#tip),
    );
    this.#listen();
    this.element.addEventListener("restyle", () => this.#paint());
    new ResizeObserver(() => this.#paint()).observe(this.#canvas);
    const onSight = (entries) => {
      this.#seen = entries.at(-1).isIntersecting;
      this.#paint();
    };
    new IntersectionObserver(onSight, { rootMargin: "300px" }).observe(this.#canvas);
  }

  // A line is {label, color, dash, points, noisy, dotted}. `view` is {range, marks, smoothing, log, fit}.
  update(lines, view) {
    this.#lines = lines.map((line) => ({ ...line, values: smoothed(line.points, line.noisy ? view.smoothing : 0) }));
    this.#view = view;
    this.#latest.textContent = lines.length === 1 ? number(lines[0].points.at(-1).value) : "";
    this.#paint();
  }

  #paint() {
    if (!this.#seen || this.#canvas.clientWidth === 0) return;
    this.#plot = new Plot(this.#canvas, this.#lines, this.#view);
    const points = this.#lines.flatMap((line) => line.points);
    const extreme = (pick, key) => points.map((point) => point[key]).filter(Number.isFinite).reduce((a, b) => pick(a ?? b, b), null);
    const steps = `steps ${count(extreme(Math.min, "first"))} to ${count(extreme(Math.max, "last"))}`;
    const values = `from ${number(extreme(Math.min, "low"))} to ${number(extreme(Math.max, "high"))}`;
    this.#canvas.setAttribute("aria-label", `${this.#name} over ${steps}: ${values}`);
    this.#point(this.#cursor);
  }

  #toggleSize() {
    this.#enlarge.setAttribute("aria-pressed", this.element.classList.toggle("large"));
    this.element.scrollIntoView({ block: "nearest" });
  }

  #listen() {
    const canvas = this.#canvas;
    const stepOf = (event) => this.#plot?.step(event.offsetX) ?? null;
    const leave = () => {
      this.#dragFrom = null;
      this.#point(null);
    };
    canvas.onpointermove = (event) => this.#point(stepOf(event));
    canvas.onpointerdown = (event) => {
      if (event.button !== 0) return;
      canvas.setPointerCapture(event.pointerId);
      this.#dragFrom = stepOf(event);
      this.#point(this.#dragFrom);
    };
    canvas.onpointerup = (event) => {
      if (this.#dragFrom === null) return;
      const range = [this.#dragFrom, stepOf(event)].sort((a, b) => a - b);
      this.#dragFrom = null;
      if (this.#plot.x(range[1]) - this.#plot.x(range[0]) >= LEAST_DRAG_PX) this.#onZoom(range);
      this.#point(stepOf(event));
    };
    // A finger leaves as it lifts, and its tap is for reading the values.
    canvas.onpointerleave = (event) => event.pointerType === "touch" || leave();
    canvas.onpointercancel = canvas.onblur = leave;
    canvas.ondblclick = () => this.#onZoom(null);
    canvas.onkeydown = (event) => {
      const action = this.#plot && this.#keys(event.shiftKey ? 20 : 1).get(event.key);
      if (!action || event.ctrlKey || event.metaKey || event.altKey) return;
      event.preventDefault();
      action();
    };
  }

  #keys(stride) {
    const [first, last] = this.#view.range;
    const all = this.#lines.flatMap((line) => line.points).filter(({ x }) => x >= first && x <= last);
    const places = [...new Set(all.map(({ x }) => x))].sort((a, b) => a - b).map((x) => ({ x }));
    const at = this.#cursor === null ? places.length : nearest(places, this.#cursor);
    const go = (index) => () => this.#point(places[Math.min(Math.max(index, 0), places.length - 1)]?.x ?? null);
    const centre = Math.min(Math.max(this.#cursor ?? (first + last) / 2, first), last);
    const zoom = (factor) => () => this.#onZoom([first, last].map((end) => centre + (end - centre) * factor));
    return new Map([
      ["ArrowLeft", go(at - stride)],
      ["ArrowRight", go(this.#cursor === null ? 0 : at + stride)],
      ["Home", go(0)],
      ["End", go(Infinity)],
      ["+", zoom(0.5)],
      ["=", zoom(0.5)],
      ["-", zoom(2)],
      ["0", () => this.#onZoom(null)],
      ["Enter", () => this.#toggleSize()],
      ["Escape", () => this.#point(null)],
    ]);
  }

  // Shows the values at `step`, or with null nothing.
  #point(step) {
    this.#cursor = step;
    if (step === null || !this.#plot) {
      patch(this.#overlay);
      patch(this.#tip);
      return;
    }
    const plot = this.#plot;
    const rows = this.#lines.map((line) => {
      const i = nearest(line.points, step);
      return { line, point: line.points[i], value: line.values[i] };
    });
    const [{ point: closest }] = [...rows].sort((a, b) => Math.abs(a.point.x - step) - Math.abs(b.point.x - step));
    const x = plot.x(closest.x);
    const px = (value) => `${value}px`;
    const dots = rows.filter(({ point, value }) => plot.y(value) >= 0 && plot.y(value) <= plot.bottom && plot.x(point.x) >= 0).map(({ line, point, value }) => (
      h("div", { class: "dot", style: { left: px(plot.x(point.x)), top: px(plot.y(value)), background: `var(${line.color})` } })));
    const ends = [plot.x(this.#dragFrom ?? step), plot.x(step)];
    const selection = { left: px(Math.min(...ends)), width: px(Math.abs(ends[1] - ends[0])) };
    patch(this.#overlay, h("div", { class: "selection", style: selection }), h("div", { class: "cursor", style: { left: px(x) } }), dots);

    const marks = this.#view.marks.filter((mark) => Math.abs(plot.x(mark.step) - plot.x(step)) <= MARK_REACH_PX);
    patch(
      this.#tip,
      h("div", { class: "muted" }, stepsOf(closest)),
      rows.sort((a, b) => b.value - a.value).map((row) => tipRow(row, closest)),
      marks.slice(0, 4).map((mark) => h("div", { class: `key ${mark.kind}` }, mark.text)),
    );
    // Beside the cursor if there is room, and never outside the chart.
    const room = this.#canvas.clientWidth - this.#tip.offsetWidth;
    this.#tip.style.left = px(Math.max(x + 12 <= room ? x + 12 : Math.min(x - 12 - this.#tip.offsetWidth, room), 0));
  }
}

const stepsOf = ({ first, last }) => (first === last ? `step ${count(first)}` : `steps ${count(first)} to ${count(last)}`);

function tipRow({ line, point, value }, closest) {
  const notes = [
    number(value) !== number(point.value) && `smoothed ${number(value)}`,
    point.low < point.high && `${number(point.low)} to ${number(point.high)}`,
    point.baseline !== undefined && `baseline ${number(point.baseline)}`,
    point.notFinite > 0 && `${count(point.notFinite)} not finite`,
    (point.last < closest.first || point.first > closest.last) && stepsOf(point),
  ].filter(Boolean);
  const own = [line.label && [swatch(`var(${line.color})`), line.label, " "], h("b", {}, number(point.value))];
  return h("div", {}, own, notes.length > 0 && muted(`  ${notes.join(", ")}`));
}
