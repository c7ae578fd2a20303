// Shows the view that the address names. A view has an `element`, a `refresh()`, and perhaps a
// `show(tab)`. It is made with a function that asks for a refresh.
import { isSignedIn, Refusal, signIn, signOut } from "./api.js";
import { CompareView } from "./compare.js";
import { JobView } from "./job.js";
import { Overview } from "./overview.js";
import { Poller } from "./poller.js";
import { currentRoute, takeToken } from "./route.js";
import { signInForm } from "./sign_in.js";
import { installThemeButton } from "./theme.js";

const main = document.querySelector("main");
const problem = document.getElementById("problem");
const signOutButton = document.getElementById("sign-out");
let current = null;

function makeView({ kind, subject }, wake) {
  if (kind === "jobs") return new JobView(subject, wake);
  if (kind === "compare") return new CompareView({ jobs: subject }, wake);
  if (kind === "groups") return new CompareView({ group: subject }, wake);
  return new Overview(wake);
}

function report(error) {
  if (error?.status === 401) return askForToken("Your access has ended.");
  if (error && !(error instanceof Refusal)) console.warn(error);
  const text = error instanceof Refusal ? error.message : "The coordinator does not answer. Trying again.";
  if (error && problem.textContent !== text) problem.textContent = text;
  problem.hidden = !error;
}

function display(element) {
  current?.poller.stop();
  current = null;
  problem.hidden = true;
  signOutButton.hidden = !isSignedIn();
  main.replaceChildren(element);
  // So that the keyboard starts at the new view.
  main.focus({ preventScroll: true });
  scrollTo(0, 0);
}

function askForToken(reason) {
  signOut();
  document.title = "vlactl";
  display(signInForm(reason, navigate));
}

async function navigate() {
  const token = takeToken();
  try {
    if (token) await signIn(token);
  } catch {
    if (!isSignedIn()) return askForToken("That link no longer works.");
  }
  if (!isSignedIn()) return askForToken();
  const route = currentRoute();
  const key = `${route.kind}/${route.subject}`;
  if (current?.key !== key) {
    const poller = new Poller(() => view.refresh(), report);
    const view = makeView(route, () => poller.wake());
    display(view.element);
    current = { key, view, poller };
  }
  current.view.show?.(route.tab);
  current.poller.wake();
}

installThemeButton(document.getElementById("theme"));
signOutButton.onclick = () => askForToken();
addEventListener("hashchange", navigate);
document.addEventListener("visibilitychange", () => document.hidden || current?.poller.wake());
navigate();
