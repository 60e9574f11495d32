// A row's fields, each a click from a filter, and the panel that holds them.

import { both, term } from "../lib/filter.js";
import { visible } from "../lib/format.js";
import { html } from "../lib/ui.js";

export const Panel = ({ title, close, children }) => html`<aside class="panel" aria-label=${title}>
  <h2><span>${title}</span><button class="quiet close" aria-label="Close" title="Close (Esc)" onClick=${close}>✕</button></h2>
  ${children}
</aside>`;

/** `search` is given `filter` with one more term. */
export function Fields({ row, builtIn, filter, search }) {
  const { attributes, resource } = row;
  const entry = (name, value, field) => {
    const button = (operator, sign, verb) => html`<button class="quiet" title=${verb} aria-label="${verb}: ${name}"
      onClick=${() => search(both(filter, term(field, value, operator)))}>${sign}</button>`;
    return html`<tr>
      <th>${visible(name)}</th>
      <td>${visible(value, 2)}</td>
      <td class="actions">${button("=", "=", "Only these")}${button("!=", "≠", "Not these")}</td>
    </tr>`;
  };
  const section = (title, place, values, ...hiding) => Object.keys(values).length > 0 && html`
    <tr><th colspan="3"><h3>${title}</h3></th></tr>
    ${Object.entries(values).map(([key, value]) =>
      entry(key, value, hiding.some((other) => Object.hasOwn(other, key)) ? `${place}.${key}` : key))}`;
  return html`<table class="fields"><tbody>
    ${builtIn.filter((name) => row[name] != null && row[name] !== "").map((name) => entry(name, row[name], name))}
    ${section("Attributes", "attributes", attributes, row)}
    ${section("Resource", "resource", resource, row, attributes)}
  </tbody></table>`;
}
