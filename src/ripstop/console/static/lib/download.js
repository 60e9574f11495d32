// Saves the rows of a search as a file.

import { call, toJson } from "./api.js";
import { joinEvidence } from "./evidence.js";
import { textOf } from "./format.js";

export const DOWNLOAD_ROWS_MAX = 100_000; // the file is put together in the browser's memory
const DOWNLOAD_BYTES_MAX = 256 * 2 ** 20;
const COLUMNS = ["time", "node", "service", "level", "body", "trace_id", "span_id", "attributes", "resource"];

/** A spreadsheet runs a cell that starts like a formula, and rounds one that is a long number, unless an apostrophe leads. */
function cell(value) {
  const text = value === null ? "" : textOf(value);
  return `"${/^\s*[=+\-@＝＋－＠]|^[\t\r\n]|^\d{16,}$/.test(text) ? "'" : ""}${text.replaceAll('"', '""')}"`;
}

const FORMATS = {
  // Without the byte-order mark, Excel does not read UTF-8.
  csv: { head: `\ufeff${COLUMNS.join()}\r\n`, line: (row) => `${COLUMNS.map((name) => cell(row[name])).join()}\r\n` },
  jsonl: { head: "", line: (row) => `${toJson(row)}\n` },
};

/** Returns how many rows it saved, and what they lack. The file's name says so too. */
export async function download(request, format, progress, signal) {
  const { head, line } = FORMATS[format];
  let file = new Blob([head]), count = 0, page, evidence;
  do {
    const answer = await call("query", { ...request, limit: Math.min(10_000, DOWNLOAD_ROWS_MAX - count), page }, signal);
    file = new Blob([file, answer.rows.map(line).join("")]);
    evidence = joinEvidence([{ evidence }, answer]);
    page = answer.next_page;
    progress((count += answer.rows.length));
  } while (page && count < DOWNLOAD_ROWS_MAX && file.size < DOWNLOAD_BYTES_MAX);
  const name = `logs-${request.to.slice(0, 19).replaceAll(":", "")}Z${page || !evidence.complete ? "-incomplete" : ""}.${format}`;
  const anchor = Object.assign(document.createElement("a"), { href: URL.createObjectURL(file), download: name });
  anchor.click();
  setTimeout(() => URL.revokeObjectURL(anchor.href), 60_000);
  return { count, cut: Boolean(page), complete: evidence.complete };
}
