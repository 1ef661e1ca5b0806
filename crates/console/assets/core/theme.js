// Light or dark: as the system has it, until the user chooses the other.

import { redraw } from "./redraw.js";

const STORED = "skidway.theme";
const system = matchMedia("(prefers-color-scheme: dark)");
const root = document.documentElement;

export function isDark() {
  return root.dataset.theme ? root.dataset.theme === "dark" : system.matches;
}

export function switchTheme() {
  const wantsDark = !isDark();
  const chosen = wantsDark ? "dark" : "light";
  const theme = wantsDark === system.matches ? "" : chosen;
  root.dataset.theme = theme;
  withStorage((storage) => storage.setItem(STORED, theme));
  redraw();
}

/** @param {(storage: Storage) => void} use */
function withStorage(use) {
  try {
    use(localStorage);
  } catch {
    // The browser allows no storage, so a choice lasts as long as the page.
  }
}

withStorage((storage) => {
  root.dataset.theme = storage.getItem(STORED) ?? "";
});
system.addEventListener("change", redraw);
