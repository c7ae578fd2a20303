// The workers with their slots, and Slurm's allocations.
import { h } from "./dom.js";
import { bytes, count, counted, percent, time } from "./format.js";
import { jobLink } from "./route.js";
import { badge, empty, heading, muted, table } from "./widgets.js";

const MAX_ROWS = 200;

function hardware({ identity: { slots = [] } }) {
  const { gpu_name, cores } = slots[0] ?? {};
  return `${slots.length} × ${gpu_name ? `${gpu_name} and ` : ""}${counted(cores, "core")}`;
}

function gpuUse({ gpus = [] }) {
  return gpus.map(({ index = 0, utilization = 0, used_bytes, total_bytes }) =>
    h("div", {}, muted(`${index}: `), `${percent(utilization)}, ${bytes(used_bytes)} of ${bytes(total_bytes)}`),
  );
}

function workerTable(workers, names) {
  const slot = (id) => (id ? h("a", { class: "slot", href: jobLink(id) }, names.get(id) || id) : h("span", { class: "slot free" }, "free"));
  const columns = [
    { title: "Worker", class: "name", cell: (worker) => worker.identity.name },
    { title: "State", cell: (worker) => [badge(worker.state), " ", muted(worker.reason)] },
    { title: "Slots", cell: (worker) => worker.slot_jobs?.map(slot) },
    { title: "Hardware", class: "extra", cell: hardware },
    workers.some((worker) => worker.gpus) && { title: "GPUs", class: "extra", cell: gpuUse },
    { title: "Labels", class: "extra", cell: (worker) => worker.identity.labels?.join(", ") },
  ];
  return [
    table("Workers", columns.filter(Boolean), workers.slice(0, MAX_ROWS), (worker) => worker.identity.name),
    workers.length > MAX_ROWS && h("p", {}, muted(`The first ${MAX_ROWS}. vlactl workers lists them all.`)),
  ];
}

function allocationTable(allocations) {
  const columns = [
    { title: "Slurm job", cell: (allocation) => allocation.id },
    { title: "State", cell: (allocation) => [badge(allocation.state), " ", muted(allocation.reason)] },
    { title: "Nodes", class: "num", cell: (allocation) => count(allocation.nodes) },
    { title: "Slots", class: "num", cell: (allocation) => count(allocation.slots) },
    { title: "Requested", class: "num extra", cell: ({ requested_ms }) => requested_ms && time(requested_ms) },
    { title: "Ends", class: "num extra", cell: ({ ends_ms }) => ends_ms && time(ends_ms) },
  ];
  return table("Allocations", columns, allocations, (allocation) => allocation.id);
}

// `jobs` give their names to the slots.
export function poolSections({ workers = [], allocations, pool_error }, jobs) {
  const ready = workers.filter((worker) => worker.state === "ready");
  const free = ready.flatMap((worker) => worker.slot_jobs ?? []).filter((id) => !id).length;
  const names = new Map(jobs.map((job) => [job.id, job.name]));
  return [
    heading("Workers", muted(counted(free, "free slot"))),
    workers.length > 0 ? workerTable(workers, names) : empty("No worker has joined."),
    Boolean(allocations || pool_error) && heading("Slurm"),
    pool_error && h("p", { class: "notice bad" }, pool_error),
    allocations && allocationTable(allocations),
  ];
}
