// The arithmetic of a chart.

// An exponential moving average that does not lean towards its first value.
export function smoothed(points, weight) {
  let sum = 0;
  let total = 0;
  return points.map(({ value }) => {
    if (!Number.isFinite(value)) return NaN;
    sum = weight * sum + value;
    total = weight * total + 1;
    return sum / total;
  });
}

// The index of the point nearest to `x`, or -1 if there is none.
export function nearest(points, x) {
  const after = points.findIndex((point) => point.x >= x);
  if (after < 0) return points.length - 1;
  return after > 0 && x - points[after - 1].x < points[after].x - x ? after - 1 : after;
}

// About `wanted` round numbers, which are multiples of `least` if that is given.
export function roundTicks(low, high, wanted, least = 0) {
  const rough = (high - low) / wanted;
  const power = 10 ** Math.floor(Math.log10(rough));
  const step = Math.max(power * [1, 2, 5, 10].find((factor) => factor * power >= rough * 0.8), least);
  const first = Math.ceil(low / step);
  const length = Math.floor(high / step) - first + 1;
  return Array.from({ length }, (_, i) => Number(((first + i) * step).toPrecision(12)));
}

function logTicks(low, high, wanted) {
  const [first, last] = [Math.floor(Math.log10(low)), Math.ceil(Math.log10(high))];
  const decades = Math.log10(high) - Math.log10(low);
  if (decades < 0.8) return roundTicks(low, high, wanted);
  const factors = 3 * decades <= wanted + 1 ? [1, 2, 5] : 2 * decades <= wanted + 1 ? [1, 3] : [1];
  const ticks = [];
  for (let power = first; power <= last; power += Math.ceil(decades / (wanted + 1))) {
    ticks.push(...factors.map((factor) => Number(`${factor}e${power}`)));
  }
  return ticks.filter((tick) => tick >= low && tick <= high);
}

// A scale that holds `values`, but for the share `trim` at each end. Null if it can hold none.
// `share(value)` is 0 at its bottom and 1 at its top.
export function valueScale(values, { log, trim, ticks }) {
  const [warp, unwarp] = log ? [Math.log10, (value) => 10 ** value] : [Number, Number];
  const sorted = Float64Array.from(values, warp).filter(Number.isFinite).sort();
  if (sorted.length === 0) return null;
  const cut = Math.floor(trim * sorted.length);
  const [least, most] = [sorted[cut], sorted.at(-1 - cut)];
  const flat = most - least <= 1e-9 * Math.abs(most);
  const margin = flat ? Math.abs(most) / 10 || 1 : most / 20 - least / 20;
  const low = !log && least >= 0 ? Math.max(least - margin, 0) : least - margin;
  const high = most + margin;
  return {
    share: (value) => (warp(value) - low) / (high - low),
    ticks: Number.isFinite(unwarp(high) - unwarp(low)) ? (log ? logTicks : roundTicks)(unwarp(low), unwarp(high), ticks) : [],
  };
}

// Gives a function that labels these ticks, all in one manner.
export function labeller(ticks) {
  const sizes = ticks.filter(Boolean).map(Math.abs);
  const [least, most] = [Math.min(...sizes), Math.max(...sizes)];
  const within = (unit, suffix) => (tick) => (tick === 0 ? "0" : `${tick / unit}${suffix}`);
  if (least < 1e-3 || most >= 1e10) return (tick) => (tick === 0 ? "0" : tick.toExponential().replace("+", ""));
  if (most >= 2e6 && sizes.every((size) => size % 1e4 === 0)) return within(1e6, "M");
  return most >= 1e4 && sizes.every((size) => size % 100 === 0) ? within(1e3, "k") : String;
}
