import { get, getAll } from "./api.js";

// Of all metrics and jobs together, so that a page with many of them stays quick.
const POINTS_IN_ALL = 100_000;
// A pass for media holds for an hour at least.
const PASS_RENEWAL_MS = 600_000;

const hasEnded = ({ state }) => state !== "queued" && state !== "running";

// A point covers the steps from `first` to `last`. `value` is the mean of its finite values.
function toPoint([first, last, count, notFinite, value = NaN, low = value, high = value]) {
  return { x: (first + last) / 2, first, last, count, notFinite, value, low, high };
}

function toEvaluation({ state, result: { values = {}, media = [] } = {}, ...rest }) {
  const numbers = Object.entries(values).map(([name, value]) => [name, Number(value)]);
  return { ...rest, state: state.replace("STATE_", "").toLowerCase(), values: new Map(numbers), media };
}

// What the page has fetched of one job.
export class Run {
  // Its owner keeps this up to date.
  job = null;
  metrics = new Map();
  restarts = [];
  checkpoints = [];
  evaluations = [];
  mediaPass = "";
  // Rises when any of those five changes.
  version = 0;
  #loaded = "";
  #evaluated = "";
  #passTime = 0;

  // `zoom` is [first step, last step], or null. `jobs` are shown together.
  async loadSeries(zoom, jobs = 1) {
    const { job } = this;
    const points = Math.round(Math.min(Math.max(POINTS_IN_ALL / (job.metric_count + 4) / jobs, 64), 1024));
    const news = [job.state, job.attempt, job.step, job.last_step_ms, job.checkpoint_ms, job.best?.step];
    const state = [zoom, points, news].join();
    if (state === this.#loaded) return;
    const series = await get("series", { job: job.id, from: zoom?.[0], to: zoom?.[1], points });
    this.metrics = new Map(Object.entries(series.metrics).map(([name, rows]) => [name, rows.map(toPoint)]));
    // A command's steps have an epoch even if it gave none.
    if (job.family === "command" && this.metrics.get("epoch")?.every(({ value }) => value === 0)) {
      this.metrics.delete("epoch");
    }
    this.restarts = series.restarts;
    this.checkpoints = series.checkpoints;
    this.#loaded = state;
    this.version += 1;
  }

  async loadEvaluations() {
    // Those that have ended never change.
    const open = this.evaluations.findIndex((evaluation) => !hasEnded(evaluation));
    const settled = open < 0 ? this.evaluations : this.evaluations.slice(0, open);
    const rest = await getAll("evaluations", this.job.id, "id", settled.at(-1)?.id);
    this.evaluations = [...settled, ...rest.map(toEvaluation)];
    if (this.evaluations.some(({ media }) => media.length > 0) && Date.now() - this.#passTime > PASS_RENEWAL_MS) {
      this.mediaPass = await get(`media-pass/${this.job.id}`);
      this.#passTime = Date.now();
    }
    const before = this.#evaluated;
    this.#evaluated = [this.mediaPass, ...this.evaluations.map(({ state }) => state)].join();
    if (this.#evaluated !== before) this.version += 1;
  }
}
