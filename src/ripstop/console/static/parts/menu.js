// A button with something that drops down from it.

import { html, useEffect, useRef, useState } from "../lib/ui.js";

/** `content` is given a function that closes the menu. */
export function Menu({ label, name, content }) {
  const [open, setOpen] = useState(false);
  const element = useRef();
  const close = () => {
    setOpen(false);
    element.current.firstChild.focus();
  };
  useEffect(() => {
    const dismiss = (event) => element.current?.contains(event.target) || setOpen(false);
    addEventListener("pointerdown", dismiss);
    return () => removeEventListener("pointerdown", dismiss);
  }, []);
  const onKeyDown = (event) => {
    if (!open || event.key !== "Escape") return;
    event.preventDefault();
    close();
  };
  return html`<div class="menu" ref=${element} onKeyDown=${onKeyDown}>
    <button type="button" title=${name} aria-expanded=${open} onClick=${() => setOpen(!open)}>${label}</button>
    ${open && html`<div class="drop">${content(close)}</div>`}
  </div>`;
}
