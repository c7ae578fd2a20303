// Light or dark: the system's choice, unless the user has made another.
import { recall, remember } from "./memory.js";

const system = matchMedia("(prefers-color-scheme: dark)");
const systemTheme = () => (system.matches ? "dark" : "light");

export function installThemeButton(button) {
  const other = () => (recall("theme", systemTheme()) === "dark" ? "light" : "dark");
  const apply = () => {
    document.documentElement.dataset.theme = recall("theme", systemTheme());
    button.textContent = other() === "dark" ? "Dark theme" : "Light theme";
    // A canvas keeps its colours until it is drawn again.
    for (const chart of document.querySelectorAll(".chart")) chart.dispatchEvent(new Event("restyle"));
  };
  button.onclick = () => {
    remember("theme", other() === systemTheme() ? null : other());
    apply();
  };
  system.onchange = apply;
  apply();
}
