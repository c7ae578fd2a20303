// A job's evaluations, and the values, videos and pictures of one.
import { get } from "./api.js";
import { h, patch } from "./dom.js";
import { count, duration, number } from "./format.js";
import { badge, empty, heading, muted, table } from "./widgets.js";

const AT_FIRST = 24;
const LEADING = ["avg_seq_len", "success_rate", "reward", "psnr", "ssim", "loss", "action_l1"];
const VIDEO = /\.(mp4|webm)$/i;
const PICTURE = /\.(png|jpe?g|gif|webp)$/i;

function headline({ values, error }) {
  const names = [...values.keys()].filter((name) => !/\/|_(low|high|baseline)$/.test(name)).sort();
  const leading = new Set([...LEADING.filter((name) => values.has(name)), ...names]);
  return error ?? [...leading].slice(0, 3).map((name) => h("span", { class: "pair" }, muted(name), " ", number(values.get(name))));
}

export class EvaluationsTab {
  #run;
  #pass;
  // The id of the one that the user chose. Until then it is the newest.
  #chosen = null;
  #limits = { rows: AT_FIRST, media: AT_FIRST };
  #missing = new Set();
  element = h("div");

  async refresh(run) {
    this.#run = run;
    [this.#pass] = await Promise.all([get(`media-pass/${run.job.id}`), run.loadEvaluations()]);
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
      all.find(({ media }) => media.some((name) => VIDEO.test(name))) ??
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
    const columns = [
      { title: "Suite", cell: choose },
      { title: "Step", class: "num", cell: ({ step }) => (step === undefined ? "–" : count(step)) },
      { title: "Result", cell: (one) => [one.state !== "succeeded" && [badge(one.state), " "], headline(one), one.values.has(best?.metric) && one.step === best.step && one.values.get(best.metric) === best.value && badge("best")] },
    ];
    return [heading("All evaluations"), table("Evaluations", columns, all.slice(0, this.#limits.rows), ({ id }) => id), this.#more("rows", all.length)];
  }

  #details(evaluation) {
    const { suite, step, state, error, values, media, started_ms, ended_ms, worker } = evaluation;
    const took = started_ms && ended_ms && muted(`took ${duration((ended_ms - started_ms) / 1000)} on ${worker}`);
    const value = ([name, value]) => h("div", {}, h("dt", {}, name), h("dd", {}, number(value)));
    const sorted = [...values].sort(([a], [b]) => a.includes("/") - b.includes("/") || a.localeCompare(b, "en", { numeric: true }));
    return [
      heading(step === undefined ? suite : `${suite} at step ${count(step)}`, badge(state), took),
      error && h("p", { class: state === "failed" ? "notice bad" : "notice" }, error),
      h("div", { class: "gallery" }, media.slice(0, this.#limits.media).map((name) => this.#medium(evaluation, name))),
      this.#more("media", media.length),
      values.size > 0 && h("dl", { class: "card values", "data-key": "values" }, sorted.map(value)),
    ];
  }

  #medium({ id, folder }, name) {
    const path = name.split("/").map(encodeURIComponent).join("/");
    const src = `media/${this.#run.job.id}/${this.#pass}/${id}/${path}`;
    const onerror = () => {
      this.#missing.add(src);
      this.#render();
    };
    const link = (...content) => h("a", { href: src, target: "_blank", rel: "noreferrer" }, content);
    let content = null;
    if (this.#missing.has(src)) {
      content = h("p", { class: "muted" }, `The coordinator cannot read this in ${folder}, or the browser cannot show it.`);
    } else if (VIDEO.test(name)) {
      const autoplay = !matchMedia("(prefers-reduced-motion)").matches;
      content = h("video", { src, controls: true, loop: true, playsinline: true, autoplay, "aria-label": name, onerror });
      content.muted = true;
    } else if (PICTURE.test(name)) {
      content = link(h("img", { src, alt: name, loading: "lazy", onerror }));
    }
    const kind = PICTURE.test(name) && this.#run.evaluations.find((one) => one.id === id).media.length <= 4 ? "card wide" : "card";
    return h("figure", { class: kind, "data-key": src }, content, h("figcaption", {}, link(name)));
  }
}
