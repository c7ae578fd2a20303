// A job's events and its logs: the newest at first, and earlier ones on request.
import { get } from "./api.js";
import { h, patch } from "./dom.js";
import { time } from "./format.js";
import { empty, muted, searchBox } from "./widgets.js";

// As the coordinator sends them.
const PAGE_ENTRIES = 200;
const KEPT_WHILE_FOLLOWING = 2000;
const TROUBLE = /fail|hung|lost|out_of|full|quarantined|warning|straggler/;

class Feed {
  #topic;
  #field;
  #line;
  #entries = [];
  #complete = false;
  #wantsEarlier = false;
  #filter = "";
  #earlier;
  // Where the list was when its tab was left. Off the page, it has no position of its own.
  #left = { following: true, top: 0 };
  #list = h("div", { class: "card feed", tabindex: 0, role: "log", "aria-live": "off" });

  // `line` gives the cells of an entry.
  constructor(topic, field, line, wake) {
    this.#topic = topic;
    this.#field = field;
    this.#line = line;
    const onclick = () => {
      this.#wantsEarlier = true;
      wake();
    };
    this.#earlier = h("button", { onclick, hidden: true }, `Load earlier ${topic}`);
    const search = searchBox("Filter those loaded", (text) => {
      this.#filter = text.toLowerCase();
      this.#render(true);
    });
    this.#list.setAttribute("aria-label", topic);
    this.element = h("div", { class: topic }, h("div", { class: "toolbar" }, search, this.#earlier), this.#list);
  }

  leave() {
    this.#left = { following: this.#isFollowing(), top: this.#list.scrollTop };
  }

  enter() {
    this.#list.scrollTop = this.#left.following ? this.#list.scrollHeight : this.#left.top;
  }

  #isFollowing() {
    const { isConnected, scrollHeight, scrollTop, clientHeight } = this.#list;
    return isConnected ? scrollHeight - scrollTop - clientHeight < 30 : this.#left.following;
  }

  async refresh({ job }) {
    const read = async (where) => (await get(this.#topic, { job: job.id, ...where }))[this.#field] ?? [];
    const had = this.#entries.length;
    if (had === 0 || this.#wantsEarlier) {
      const earlier = await read({ before: this.#entries[0]?.id });
      this.#wantsEarlier = false;
      this.#complete = earlier.length < PAGE_ENTRIES;
      this.#entries.unshift(...earlier);
      this.#render(had === 0);
      if (had > 0) this.#list.children[earlier.length - 1]?.scrollIntoView({ block: "nearest" });
      return;
    }
    const added = [];
    for (let more = true; more && added.length < KEPT_WHILE_FOLLOWING; ) {
      const page = await read({ after: (added.at(-1) ?? this.#entries.at(-1)).id });
      added.push(...page);
      more = page.length === PAGE_ENTRIES;
    }
    if (added.length === 0) return;
    const following = this.#isFollowing();
    this.#entries.push(...added);
    if (following && this.#entries.length > KEPT_WHILE_FOLLOWING) {
      this.#entries = this.#entries.slice(-KEPT_WHILE_FOLLOWING);
      this.#complete = false;
    }
    this.#render(following);
  }

  #render(toEnd) {
    const rows = this.#entries
      .map((entry) => h("div", { "data-key": entry.id }, muted(time(entry.time_ms)), " ", this.#line(entry)))
      .filter((row) => row.textContent.toLowerCase().includes(this.#filter));
    patch(this.#list, rows.length > 0 ? rows : empty(this.#filter ? "Nothing matches." : `There are no ${this.#topic} yet.`));
    this.#earlier.hidden = this.#complete;
    if (toEnd) this.#list.scrollTop = this.#list.scrollHeight;
  }
}

export class EventsTab extends Feed {
  constructor(wake) {
    const line = ({ kind, message }) => [h("span", { class: TROUBLE.test(kind) ? "source trouble" : "source" }, kind), " ", h("span", { class: "text" }, message)];
    super("events", "events", line, wake);
  }
}

export class LogsTab extends Feed {
  constructor(wake) {
    const line = ({ rank = 0, evaluation, text }) => [
      h("span", { class: "source" }, evaluation ? `eval ${evaluation}` : `rank ${rank}`),
      " ",
      h("span", { class: "text" }, text),
    ];
    super("logs", "lines", line, wake);
  }
}
