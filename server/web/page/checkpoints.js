import { getAll } from "./api.js";
import { h, patch } from "./dom.js";
import { bytes, count } from "./format.js";
import { badge, empty, table } from "./widgets.js";

export class CheckpointsTab {
  element = h("div");

  async refresh({ job }) {
    const checkpoints = (await getAll("checkpoints", job.id, "step")).reverse();
    const marks = (checkpoint) => [checkpoint === checkpoints[0] && badge("latest"), " ", (checkpoint.step ?? 0) === job.best?.step && badge("best")];
    const columns = [
      { title: "Step", class: "num tight", cell: ({ step }) => count(step) },
      { title: "", class: "tight", cell: marks },
      { title: "Size", class: "num tight", cell: (checkpoint) => (checkpoint.bytes ? bytes(checkpoint.bytes) : "–") },
      { title: "Path", cell: ({ path }) => h("code", { class: "path" }, path) },
    ];
    const list = table("Checkpoints", columns, checkpoints, ({ path }) => path);
    patch(this.element, checkpoints.length > 0 ? list : empty("There are no checkpoints yet."));
  }
}
