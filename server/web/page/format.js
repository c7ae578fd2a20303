// Numbers and times for people.

const counts = new Intl.NumberFormat("en");

export const count = (value) => counts.format(value ?? 0);

export const counted = (value, noun) => `${count(value)} ${noun}${value === 1 ? "" : "s"}`;

// Four significant digits.
export function number(value) {
  if (value == null) return "–";
  const size = Math.abs(value);
  if (!Number.isFinite(size) || size === 0) return String(value);
  if (size < 1e-3 || size >= 1e7) return value.toExponential(2).replace(/\.?0*e\+?/, "e");
  return size >= 1000 ? count(Math.round(value)) : String(Number(value.toPrecision(4)));
}

export const percent = (share) => `${(100 * share).toFixed(share < 0.1 ? 1 : 0)}%`;

export function duration(seconds) {
  if (seconds < 1) return `${Number((seconds * 1000).toPrecision(3))} ms`;
  if (seconds < 60) return `${Number(seconds.toPrecision(3))} s`;
  const minutes = Math.floor(seconds / 60);
  const hours = Math.floor(minutes / 60);
  if (hours === 0) return `${minutes} min ${Math.floor(seconds % 60)} s`;
  return hours < 48 ? `${hours} h ${minutes % 60} min` : `${Math.floor(hours / 24)} d ${hours % 24} h`;
}

export function bytes(size = 0) {
  const power = Math.min(Math.floor(Math.log10(Math.max(size, 1)) / 3), 4);
  return `${Number((size / 1000 ** power).toPrecision(3))} ${["B", "kB", "MB", "GB", "TB"][power]}`;
}

const clock = { hour: "2-digit", minute: "2-digit", second: "2-digit", hourCycle: "h23" };
const today = new Intl.DateTimeFormat(undefined, clock);
const otherDay = new Intl.DateTimeFormat(undefined, { month: "short", day: "numeric", ...clock });

export function time(ms) {
  const date = new Date(ms);
  return (date.toDateString() === new Date().toDateString() ? today : otherDay).format(date);
}
