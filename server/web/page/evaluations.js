// A job's evaluations, and the values, videos and pictures of one.
import { h, patch } from "./dom.js";
import { count, duration, number } from "./format.js";
import { isPicture, isVideo, mediaFigure } from "./media.js";
import { byImportance } from "./metrics.js";
import { badge, empty, heading, muted, table } from "./widgets.js";

const AT_FIRST = 24;

function headline({ values, error }) {
  const names = [...values.keys()].filter((name) => !/\/|_(low|high|baseline)$/.test(name));
  const pair = (name) => h("span", { class: "pair" }, muted(name), " ", number(values.get(name)));
  return error ?? names.sort(byImportance).slice(0, 2).map(pair);
}

export class EvaluationsTab {
  #run;
  // The id of the one that the user chose. Until then it is the newest.
  #chosen = null;
  #limits = { rows: AT_FIRST, media: AT_FIRST };
  element = h("div");

  async refresh(run) {
    this.#run = run;
    await run.loadEvaluations();
    this.#render();
  }

  #more(kind, total) {
    const onclick = () => {
      this.#limits[kind] *= 4;
      this.#render();
    };
    return total > this.#limits[kind] && h("p", {}, h("button", { onclick }, `${count(total - this.#limits[kind])} more`));
  }

  #render() {
    const all = [...this.#run.evaluations].reverse();
    if (all.length === 0) {
      patch(this.element, empty("There are no evaluations yet."));
      return;
    }
    const shown =
      all.find(({ id }) => id === this.#chosen) ??
      all.find(({ media }) => media.some(isVideo)) ??
      all.find(({ state }) => state === "succeeded") ??
      all[0];
    patch(this.element, h("div", { class: "split" }, h("section", {}, this.#details(shown)), h("section", {}, this.#list(all, shown))));
  }

  #list(all, shown) {
    const choose = ({ id, suite }) => {
      const onclick = () => {
        this.#chosen = id;
        this.#render();
        this.element.scrollIntoView({ block: this.element.getBoundingClientRect().top < 0 ? "start" : "nearest" });
      };
      return h("button", { class: "link", "aria-current": id === shown.id && "true", onclick }, suite);
    };
    const { best } = this.#run.job;
    const isBest = ({ step, values }) => best && step === best.step && values.get(best.metric) === best.value;
    const outcome = (one) => [one.state !== "succeeded" && badge(one.state), " ", headline(one), isBest(one) && badge("best")];
    const columns = [
      { title: "Suite", cell: choose },
      { title: "Step", class: "num", cell: ({ step }) => (step === undefined ? "–" : count(step)) },
      { title: "Result", cell: outcome },
    ];
    return [heading("All evaluations"), table("Evaluations", columns, all.slice(0, this.#limits.rows), ({ id }) => id), this.#more("rows", all.length)];
  }

  #details(evaluation) {
    const { suite, step, state, error, values, media, started_ms, ended_ms, worker } = evaluation;
    const took = started_ms && ended_ms && muted(`took ${duration((ended_ms - started_ms) / 1000)} on ${worker}`);
    const value = ([name, value]) => h("div", {}, h("dt", {}, name), h("dd", {}, number(value)));
    const sorted = [...values].sort(([a], [b]) => byImportance(a, b));
    const figure = (name) => mediaFigure(this.#run, evaluation, name, () => this.#render());
    // A few pictures are plots, which need the room.
    const gallery = media.length <= 4 && media.every(isPicture) ? "gallery wide" : "gallery";
    return [
      heading(step === undefined ? suite : `${suite} at step ${count(step)}`, badge(state), took),
      error && h("p", { class: state === "failed" ? "notice bad" : "notice" }, error),
      h("div", { class: gallery }, media.slice(0, this.#limits.media).map(figure)),
      this.#more("media", media.length),
      values.size > 0 && h("dl", { class: "card values", "data-key": "values" }, sorted.map(value)),
    ];
  }
}
