// Which charts some runs make, and in which order.

const COLORS = 10;
const DASHES = [[], [7, 4], [2, 3]];
const LEADING = [
  ...["avg_seq_len", "success_rate", "psnr", "ssim", "loss", "reward", "action_l1", "grad_norm", "lr"],
  ...["step_seconds", "samples_per_second", "forward_seconds", "backward_seconds", "data_seconds"],
];
const COMPANION = /_(low|high)$|_baseline(?=$|\/)/;

// How the job in place `index` of a comparison is drawn.
export const lineStyle = (index) => ({
  color: `--series-${index % COLORS}`,
  dash: DASHES[Math.floor(index / COLORS) % DASHES.length],
});

export const suiteTitle = (suite) => `Evaluation: ${suite}`;

const isSpeed = (name) => name === "epoch" || /_(seconds|per_second)$/.test(name);

export function byImportance(a, b) {
  const rank = (name) => {
    const place = LEADING.indexOf(name.replace(COMPANION, ""));
    return place < 0 ? LEADING.length + name.split("/").length : place;
  };
  return rank(a) - rank(b) || a.localeCompare(b, "en", { numeric: true });
}

// By suite and then by name, the newest result for each step.
function evaluationPoints(run) {
  const suites = new Map();
  for (const { state, suite, step = 0, values } of run.evaluations) {
    if (state !== "succeeded") continue;
    const names = suites.get(suite) ?? suites.set(suite, new Map()).get(suite);
    for (const [name, value] of values) {
      if (COMPANION.test(name) && values.has(name.replace(COMPANION, ""))) continue;
      const low = values.get(`${name}_low`) ?? value;
      const high = values.get(`${name}_high`) ?? value;
      const baseline = values.get(name.replace(/$|(?=\/)/, "_baseline"));
      const notFinite = Number.isFinite(value) ? 0 : 1;
      const steps = names.get(name) ?? names.set(name, new Map()).get(name);
      steps.set(step, { x: step, first: step, last: step, value, low, high, baseline, notFinite });
    }
  }
  return suites;
}

// `shown` are {run, label, color, dash}. Gives [{title, charts: [{name, lines}]}].
export function chartGroups(shown) {
  const groups = new Map([["Training", new Map()]]);
  const speed = new Map();
  const add = (charts, name, line) => charts.set(name, [...(charts.get(name) ?? []), line]);
  for (const { run, ...style } of shown) {
    for (const [name, points] of run.metrics) {
      const noisy = name !== "lr" && name !== "epoch";
      add(isSpeed(name) ? speed : groups.get("Training"), name, { ...style, points, noisy });
    }
    for (const [suite, names] of evaluationPoints(run)) {
      const title = suiteTitle(suite);
      if (!groups.has(title)) groups.set(title, new Map());
      for (const [name, steps] of names) {
        const points = [...steps.values()].sort((a, b) => a.x - b.x);
        add(groups.get(title), name, { ...style, points, dotted: true });
      }
    }
  }
  return [...groups.set("Speed", speed)].map(([title, charts]) => ({
    title,
    charts: [...charts.keys()].sort(byImportance).map((name) => ({ name, lines: charts.get(name) })),
  }));
}
