// Light or dark: the system's choice, until the reader makes another.

import { useEffect, useState } from "./ui.js";

const system = matchMedia("(prefers-color-scheme: dark)");
const isDark = () => (localStorage.theme ? localStorage.theme === "dark" : system.matches);

export function useTheme() {
  const [dark, setDark] = useState(isDark);
  useEffect(() => system.addEventListener("change", () => setDark(isDark())), []);
  document.documentElement.dataset.theme = dark ? "dark" : "light";
  const toggle = () => {
    if (dark === system.matches) localStorage.theme = dark ? "light" : "dark";
    else localStorage.removeItem("theme");
    setDark(!dark);
  };
  return { dark, toggle };
}

/** A canvas cannot read the style sheet. */
export const colourOf = (name) => getComputedStyle(document.documentElement).getPropertyValue(`--${name}`);

export const PALETTE_SIZE = 10;
export const colourFor = (place) => `series-${place % PALETTE_SIZE}`;
