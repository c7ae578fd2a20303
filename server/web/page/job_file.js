import { h, patch } from "./dom.js";
import { muted } from "./widgets.js";

function line(text) {
  const [, indent, key, rest] = text.match(/^([ -]*)(\w+:)( .*|)$/) ?? [];
  return [key ? [indent, h("span", { class: "yaml-key" }, key), rest] : text, "\n"];
}

// The job with every default filled in.
export class JobFileTab {
  #file = "";
  #download = h("a", { class: "button" }, "Download");
  #text = h("pre", { class: "card scroll" });
  element = h("div", {}, h("div", { class: "toolbar" }, this.#download, muted("With every default filled in. It can be submitted as it is.")), this.#text);

  async refresh({ job }) {
    if (job.file === this.#file) return;
    this.#file = job.file;
    patch(this.#text, job.file.trimEnd().split("\n").map(line));
    URL.revokeObjectURL(this.#download.href);
    this.#download.href = URL.createObjectURL(new Blob([job.file], { type: "application/yaml" }));
    this.#download.download = `${job.id}.yaml`;
  }
}
