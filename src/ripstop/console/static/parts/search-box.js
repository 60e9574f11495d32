// The filter's box, which completes the names of fields and their values.

import { ask } from "../lib/address.js";
import { call, useAnswer } from "../lib/api.js";
import { writeField, writeValue } from "../lib/filter.js";
import { compact, textOf, visible } from "../lib/format.js";
import { html, useLayoutEffect, useRef, useState } from "../lib/ui.js";

const OFFERS_MAX = 12;
const QUOTED = /"(?:[^"\\]|\\.)*"/g;
const BEING_TYPED = /(?:^|[\s(])(?:([\w@][\w.@/-]*)(?:!=|>=|<=|[=<>])("[^"]*|[^\s()"]*)|([\w@][\w.@/-]*|))$/;

/** What is being typed at the end of this text: a field's value, or what may be a field's name. */
function typedIn(text) {
  const blanked = text.replace(QUOTED, (quoted) => "\0".repeat(quoted.length)), found = BEING_TYPED.exec(blanked);
  if (!found || blanked.slice(0, found.index + 1).includes('"') || found[2]?.includes("\0")) return null;
  const written = found[2] ?? found[3];
  return { field: found[1], start: text.length - written.length, prefix: written.replace(/^"/, "").toLowerCase() };
}

/** `scope` is the signal, the window and perhaps a filter, within which fields are looked for. */
export function SearchBox({ view, scope, placeholder, invalid }) {
  const input = useRef();
  const [typed, setTyped] = useState(null), [chosen, setChosen] = useState(-1);
  useLayoutEffect(() => {
    input.current.value = view.q ?? "";
  }, [view.q]);
  const { answer } = useAnswer(
    async (signal) => (typed ? call("fields", { ...scope, field: typed.field }, signal) : {}),
    [Boolean(typed), typed?.field],
  );
  const offers = (typed && answer?.rows ? offersIn(answer.rows, typed) : []).slice(0, OFFERS_MAX);
  const look = () => {
    setTyped(typedIn(input.current.value.slice(0, input.current.selectionStart)));
    setChosen(-1);
  };
  const accept = (offer) => {
    input.current.setRangeText(offer.text, typed.start, input.current.selectionStart, "end");
    look();
    if (typed.field) setTyped(null);
  };
  const onKeyDown = (event) => {
    const step = { ArrowDown: 1, ArrowUp: -1 }[event.key];
    if (event.isComposing) return;
    if (step && !typed) look();
    else if (step) setChosen(((chosen + 1 + step + offers.length + 1) % (offers.length + 1)) - 1);
    else if (event.key === "Enter" && offers[chosen]) accept(offers[chosen]);
    else if (event.key === "Tab" && !event.shiftKey && offers.length && (typed.prefix || typed.field || chosen >= 0)) accept(offers[chosen] ?? offers[0]);
    else if (event.key === "Escape" && offers.length) setTyped(null);
    else return /^(Arrow|Home|End)/.test(event.key) && setTyped(null);
    event.preventDefault();
  };
  const search = (changes) => {
    setTyped(null);
    ask({ q: input.current.value, row: "", ...changes });
  };
  const onSubmit = (event) => {
    event.preventDefault();
    search();
  };
  const option = (offer, place) => html`<li id="offer-${place}" role="option" aria-selected=${place === chosen}
    onMouseDown=${(event) => (event.preventDefault(), accept(offer))}><span>${visible(offer.label)}</span><small>${offer.note}</small></li>`;
  return html`<form class="search" role="search" onSubmit=${onSubmit}>
    <input ref=${input} placeholder=${placeholder} aria-label="Filter" aria-invalid=${Boolean(invalid)} role="combobox"
      aria-controls="offers" aria-expanded=${offers.length > 0} aria-activedescendant=${chosen >= 0 ? `offer-${chosen}` : null}
      autocomplete="off" autocapitalize="off" spellcheck=${false} onInput=${look} onKeyDown=${onKeyDown} onBlur=${() => setTyped(null)} />
    <button type="button" class="quiet" title="Match case" aria-pressed=${!view.anycase}
      onClick=${() => search({ anycase: view.anycase ? "" : "1" })}>Aa</button>
    <button class="primary">Search</button>
    ${offers.length > 0 && html`<ul id="offers" class="drop" role="listbox">${offers.map(option)}</ul>`}
  </form>`;
}

function offersIn(rows, { field, prefix }) {
  const offers = field
    ? rows.filter((row) => typeof row.value !== "object")
      .map((row) => ({ label: textOf(row.value), text: `${writeValue(row.value)} `, note: compact(row.count) }))
    : rows.map((row) => ({ label: row.name, text: `${writeField(row.name)}=`, note: row.place }));
  const rank = (offer) => offer.label.toLowerCase().indexOf(prefix);
  return [...offers.filter((offer) => rank(offer) === 0), ...offers.filter((offer) => rank(offer) > 0)];
}

export const filterOf = (view) => ({ filter: view.q ?? "", ignore_case: Boolean(view.anycase) });
