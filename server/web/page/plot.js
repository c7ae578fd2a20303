// Paints a chart's canvas. A line is {points, values, color, dash, dotted}, where `values` are
// what its curve goes through. Behind the curve lies the range of each point, and so every spike.
import { labeller, roundTicks, valueScale } from "./scale.js";

const MARGIN = { top: 8, right: 14, bottom: 22 };
const OUTLIERS = 0.03;

export class Plot {
  #pen;
  #style;
  #range;
  #scale;

  // `view` is {range, marks, log, fit}.
  constructor(canvas, lines, view) {
    const { clientWidth: width, clientHeight: height } = canvas;
    canvas.width = Math.round(width * devicePixelRatio);
    canvas.height = Math.round(height * devicePixelRatio);
    this.#pen = canvas.getContext("2d");
    this.#pen.scale(devicePixelRatio, devicePixelRatio);
    this.#style = getComputedStyle(canvas);
    this.#pen.font = `11px ${this.#style.fontFamily}`;
    this.#range = view.range;
    const options = { log: view.log, trim: view.fit ? OUTLIERS : 0, ticks: Math.round(height / 42) };
    this.#scale = valueScale(lines.flatMap((line) => this.#valuesToHold(line, view.fit)), options);

    const ticks = this.#scale?.ticks ?? [];
    const widths = ticks.map(labeller(ticks)).map((label) => this.#pen.measureText(label).width);
    this.left = Math.max(30, ...widths) + 10;
    this.right = width - MARGIN.right;
    this.top = MARGIN.top;
    this.bottom = height - MARGIN.bottom;
    this.#paintAxes(view.log);
    this.#pen.beginPath();
    this.#pen.rect(this.left - 4, 0, this.right - this.left + 8, this.bottom + 3);
    this.#pen.clip();
    for (const mark of view.marks) this.#paintMark(mark);
    for (const line of lines) this.#paintNotFinite(line);
    if (!this.#scale) return;
    for (const line of lines) this.#paintRange(line, lines.length > 1 ? 0.2 : 0.3);
    for (const line of lines) this.#paintCurve(line);
  }

  x(step) {
    const [first, last] = this.#range;
    return this.left + ((step - first) / (last - first)) * (this.right - this.left);
  }

  step(x) {
    const [first, last] = this.#range;
    const share = (x - this.left) / (this.right - this.left);
    return first + Math.min(Math.max(share, 0), 1) * (last - first);
  }

  // NaN for a value that the scale has no place for.
  y(value) {
    const share = this.#scale?.share(value);
    if (!Number.isFinite(share)) return NaN;
    return this.bottom - Math.min(Math.max(share, -10), 10) * (this.bottom - this.top);
  }

  #valuesToHold({ points, values }, fit) {
    const [first, last] = this.#range;
    return points.flatMap((point, i) => {
      if (point.last < first || point.first > last) return [];
      return fit ? [values[i]] : [values[i], point.low, point.high, point.baseline ?? NaN];
    });
  }

  #use(color, width = 1, dash = [], alpha = 1) {
    const pen = this.#pen;
    pen.strokeStyle = pen.fillStyle = this.#style.getPropertyValue(color);
    Object.assign(pen, { lineWidth: width, globalAlpha: alpha, lineJoin: "round" });
    pen.setLineDash(dash);
    pen.beginPath();
    return pen;
  }

  #paintAxes(log) {
    const values = this.#scale?.ticks ?? [];
    let pen = this.#use("--grid");
    for (const y of [...values.map((tick) => this.y(tick)), this.bottom]) {
      pen.fillRect(this.left, Math.round(y), this.right - this.left, 1);
    }
    pen = this.#use("--muted");
    Object.assign(pen, { textAlign: "right", textBaseline: "middle" });
    for (const tick of values) pen.fillText(labeller(values)(tick), this.left - 7, this.y(tick));
    pen.textAlign = "center";
    const steps = roundTicks(...this.#range, (this.right - this.left) / 70, 1);
    for (const step of steps) {
      const label = labeller(steps)(step);
      const last = this.right + MARGIN.right - pen.measureText(label).width / 2;
      pen.fillText(label, Math.min(this.x(step), last), this.bottom + 13);
    }
    if (this.#scale) return;
    const why = log ? "No value above zero here" : "No finite value here";
    pen.fillText(why, (this.left + this.right) / 2, this.bottom / 2);
  }

  #paintMark({ kind, step, color }) {
    const x = Math.round(this.x(step)) + 0.5;
    const pen = this.#use(color, 1, [4, 3]);
    if (kind === "restart") {
      pen.moveTo(x, this.top);
      pen.lineTo(x, this.bottom);
      pen.stroke();
    } else {
      pen.moveTo(x, this.bottom - 5);
      pen.lineTo(x + 4, this.bottom + 2);
      pen.lineTo(x - 4, this.bottom + 2);
      pen.fill();
    }
  }

  #paintNotFinite({ points }) {
    const pen = this.#use("--bad");
    for (const point of points) if (point.notFinite > 0) pen.fillRect(this.x(point.x) - 1, 0, 2, 7);
  }

  #trace(pen, points, valueOf) {
    let down = false;
    points.forEach((point, i) => {
      const y = this.y(valueOf(point, i));
      if (!Number.isNaN(y)) pen[down ? "lineTo" : "moveTo"](this.x(point.x), y);
      down = !Number.isNaN(y);
    });
  }

  #paintRange({ points, color, dotted }, alpha) {
    const held = points.filter(({ high }) => !Number.isNaN(this.y(high)));
    // A log scale has no place for zero.
    const y = (value) => (Number.isNaN(this.y(value)) ? this.bottom : this.y(value));
    const pen = this.#use(color, 1, [], dotted ? alpha / 2 : alpha);
    // Bars are much quicker to paint than a jagged outline, and show a narrow spike better.
    const width = (this.right - this.left) / held.length;
    if (!dotted && held.some(({ count }) => count > 1) && width < 3) {
      for (const { x, low, high } of held) pen.rect(this.x(x) - 0.5, y(high), Math.max(width, 1), y(low) - y(high));
      pen.fill();
      return;
    }
    for (const { x, high } of held) pen.lineTo(this.x(x), y(high));
    for (const { x, low } of held.reverse()) pen.lineTo(this.x(x), y(low));
    pen.fill();
    if (!dotted) pen.stroke();
  }

  #paintCurve({ points, values, color, dash, dotted }) {
    let pen = this.#use(color, 1, [2, 3], 0.8);
    this.#trace(pen, points, (point) => point.baseline);
    pen.stroke();
    pen = this.#use(color, 1.75, dash);
    this.#trace(pen, points, (_, i) => values[i]);
    pen.stroke();
    const few = points.length < (dotted ? 60 : 20);
    points.forEach((point, i) => {
      const alone = !Number.isFinite(values[i - 1]) && !Number.isFinite(values[i + 1]);
      if (!few && !alone) return;
      pen.beginPath();
      pen.arc(this.x(point.x), this.y(values[i]), 2.75, 0, 2 * Math.PI);
      pen.fill();
    });
  }
}
