const INTERVAL_MS = 1500;

// Keeps a view up to date while its tab can be seen. Only one refresh runs at a time.
export class Poller {
  #refresh;
  #report;
  #timer;
  #running = false;
  #again = false;
  #stopped = false;

  // `report` gets each refresh's error, or nothing.
  constructor(refresh, report) {
    this.#refresh = refresh;
    this.#report = report;
  }

  // Refreshes as soon as it can.
  async wake() {
    this.#again = this.#running;
    if (this.#running || this.#stopped) return;
    clearTimeout(this.#timer);
    this.#running = true;
    const start = performance.now();
    const error = await this.#refresh().then(() => null, (error) => error);
    this.#running = false;
    if (this.#stopped) return;
    this.#report(error);
    // A busy coordinator is asked less often.
    const rest = this.#again ? 0 : Math.max(INTERVAL_MS, Math.min(3 * (performance.now() - start), 15_000));
    this.#timer = setTimeout(() => document.hidden || this.wake(), rest);
  }

  stop() {
    this.#stopped = true;
  }
}
