// Asking the coordinator.
import { recall, remember } from "./memory.js";

const PATIENCE_MS = 30_000;

export class Refusal extends Error {
  constructor(status, text) {
    super(text.charAt(0).toUpperCase() + text.slice(1));
    this.status = status;
  }
}

async function ask(path, token) {
  const headers = { Authorization: `Bearer ${token}` };
  const response = await fetch(`api/${path}`, { headers, signal: AbortSignal.timeout(PATIENCE_MS) });
  if (!response.ok) throw new Refusal(response.status, await response.text());
  return response.json();
}

export function get(topic, parameters = {}) {
  const given = Object.entries(parameters).filter(([, value]) => value != null);
  return ask(`${topic}?${new URLSearchParams(given)}`, recall("pass", ""));
}

export const isSignedIn = () => Boolean(recall("pass"));

// Keeps not the token, but a pass that can only read the page.
export async function signIn(token) {
  // A certificate may follow the dot.
  const secret = token.trim().split(".")[0];
  remember("pass", await ask("pass", encodeURIComponent(secret)));
}

export const signOut = () => remember("pass", null);

// The entries of a list that follow `after`, from all of its pages. `key` is what they count by.
export async function getAll(topic, job, key, after) {
  const entries = [];
  for (;;) {
    const page = (await get(topic, { job, after }))[topic];
    if (!page) return entries;
    entries.push(...page);
    after = page.at(-1)[key] ?? 0;
  }
}
