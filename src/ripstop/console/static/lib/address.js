// The address holds the whole view, so links, reloads and Back need nothing more.

import { useLayoutEffect, useState } from "./ui.js";

const SHARED_BY_VIEWS = ["from", "to", "zone"];
let changed = () => {};
let asked = 0; // rises when a view is asked for again, which reruns its queries

export const currentView = () => ({ ...Object.fromEntries(new URLSearchParams(location.search)), asked });

export function useView() {
  const [view, setView] = useState(currentView);
  useLayoutEffect(() => {
    changed = () => setView(currentView());
    addEventListener("popstate", changed);
    return () => removeEventListener("popstate", changed);
  }, []);
  return view;
}

/** Changes that name a `view` start it afresh. */
function addressOf(changes) {
  const kept = [...new URLSearchParams(location.search)].filter(([key]) => !changes.view || SHARED_BY_VIEWS.includes(key));
  const entries = Object.entries({ view: "", ...Object.fromEntries(kept), ...changes }).filter(([, value]) => value);
  return location.pathname + (entries.length ? `?${new URLSearchParams(entries)}` : "");
}

export function go(changes, how = "push") {
  const address = addressOf(changes);
  history[`${address === location.pathname + location.search ? "replace" : how}State`](null, "", address);
  changed();
}

export function ask(changes = {}) {
  asked += 1;
  go(changes);
}

/** The properties of an anchor that leads there. */
export function link(changes) {
  const onClick = (event) => {
    event.stopPropagation();
    if (event.ctrlKey || event.metaKey || event.shiftKey) return;
    event.preventDefault();
    go(changes);
  };
  return { href: addressOf(changes), onClick };
}
