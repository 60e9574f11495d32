// Calls to the server. Integers too large for a double become BigInts, and so keep their digits.

import { useLayoutEffect, useRef, useState } from "./ui.js";

const TAKE_PARAMETERS = /^(status|vitals|nodes|fields|tail|traces)/;
let signedOut = () => {};
let clockAheadMs = 0;

export const onSignedOut = (listener) => (signedOut = listener);
export const setClock = (time) => (clockAheadMs = Date.parse(time) - Date.now());
/** By the server's clock, which a laptop's may be far from. */
export const now = () => Date.now() + clockAheadMs;
export const pause = (ms) => new Promise((resolve) => setTimeout(resolve, ms));

const exactly = (_, value, { source }) =>
  typeof value === "number" && !Number.isSafeInteger(value) && /^-?\d+$/.test(source) ? BigInt(source) : value;

export const toJson = (value, indent) =>
  JSON.stringify(value, (_, part) => (typeof part === "bigint" ? JSON.rawJSON(String(part)) : part), indent);

export async function call(name, request = {}, signal = undefined) {
  const options = { signal, headers: { "Ripstop-Console": "1" }, cache: "no-store" };
  let response, text;
  try {
    response = await (TAKE_PARAMETERS.test(name)
      ? fetch(`api/${name}?${new URLSearchParams(Object.entries(request).filter(([, value]) => value != null))}`, options)
      : fetch(`api/${name}`, { ...options, method: "POST", body: toJson(request) }));
    text = await response.text();
  } catch (error) {
    throw signal?.aborted ? error : new Error("the server cannot be reached");
  }
  const isJson = response.headers.get("content-type")?.startsWith("application/json");
  if (response.ok && isJson) return JSON.parse(text, /[:,[]-?\d{16}/.test(text) ? exactly : undefined);
  if (response.status === 401) signedOut();
  const message = (isJson && JSON.parse(text).error?.message) || `the server answered ${response.status}`;
  throw Object.assign(new Error(message), { status: response.status });
}

/**
 * Runs `load` whenever `keys` change, and again `everyMs` after each end. It never shows other keys' answer.
 * `load` is given an AbortSignal, and a function that takes the answer so far.
 */
export function useAnswer(load, keys, everyMs = 0) {
  const [, redraw] = useState();
  const state = useRef({}).current;
  if (!state.keys?.every((key, place) => Object.is(key, keys[place]))) {
    Object.assign(state, { keys, answer: null, error: null, stopped: false, loading: true });
  }
  useLayoutEffect(() => {
    const controller = new AbortController();
    const settle = (outcome) => controller.signal.aborted || redraw({ ...Object.assign(state, outcome) });
    state.stop = () => {
      settle({ stopped: state.loading, loading: false });
      controller.abort();
    };
    (async () => {
      do {
        await load(controller.signal, (answer) => state.loading && settle({ answer })).then(
          (answer) => settle({ answer, error: null, loading: false }),
          (error) => settle({ error, loading: false }),
        );
        await pause(everyMs);
      } while (everyMs && !controller.signal.aborted);
    })();
    return () => controller.abort();
  }, keys);
  return { ...state, stop: () => state.stop() };
}
