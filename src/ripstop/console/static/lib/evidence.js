// Joins the evidence of several answers, and turns it into the stretches of time that are not known.

const distinct = (items) => [...new Map(items.map((item) => [JSON.stringify(item), item])).values()];

/** The newest gaps are listed, so any others ended no later than the last of those. */
const lastUnlisted = ({ gaps, gap_count }) => (gap_count > gaps.length ? (gaps.at(-1).to ?? "") : "");

/** A page that a budget cut short is made whole by the next, so that alone does not count against it. */
export function joinEvidence(answers) {
  const all = answers.filter((answer) => answer?.evidence).map((answer) => answer.evidence);
  if (!all.length) return null;
  const gaps = distinct(all.flatMap((one) => one.gaps));
  const unavailable = distinct(all.flatMap((one) => one.unavailable));
  const complete = !unavailable.length && all.every((one) => one.complete || one.boundary);
  const gap_count = gaps.length + Math.max(...all.map((one) => one.gap_count - one.gaps.length)); // at least
  const unlistedBefore = all.map((one) => one.unlistedBefore ?? lastUnlisted(one)).sort().at(-1);
  return { ...all[0], complete, unavailable, gaps, gap_count, unlistedBefore };
}

export function unknownStretches(evidence, uncountedBefore) {
  const stretch = (kind, label, { from, to }) =>
    ({ kind, label, start: from ? Date.parse(from) : -Infinity, end: to ? Date.parse(to) : Infinity });
  const { gaps, unavailable, retained, unlistedBefore } = evidence;
  return [
    ...(uncountedBefore ? [{ kind: "outside", label: "Not counted yet", start: -Infinity, end: uncountedBefore }] : []),
    stretch("outside", retained.from ? "Before the oldest row that is kept" : "Nothing is stored", { to: retained.from }),
    ...gaps.map((gap) => stretch("gap", `Gap on ${gap.node ?? "any node"}: ${gap.reason}`, gap)),
    ...(unlistedBefore ? [stretch("gap", "More gaps than can be listed", { to: unlistedBefore })] : []),
    ...unavailable.map((source) => stretch("unreadable", `Unreadable: ${source.reason}`, source)),
  ];
}
