// Joins the evidence of several answers, and turns it into the stretches of time that are not known.

const distinct = (items) => [...new Map(items.map((item) => [JSON.stringify(item), item])).values()];

/** A page that a budget cut short is made whole by the next, so that alone does not count against it. */
export function joinEvidence(answers) {
  const all = answers.filter((answer) => answer?.evidence).map((answer) => answer.evidence);
  if (!all.length) return null;
  const gaps = distinct(all.flatMap((one) => one.gaps));
  const unavailable = distinct(all.flatMap((one) => one.unavailable));
  const complete = !unavailable.length && all.every((one) => one.complete || one.boundary);
  const gap_count = all.reduce((most, one) => Math.max(most, one.gap_count), gaps.length);
  return { ...all[0], complete, unavailable, gaps, gap_count };
}

export function unknownStretches(evidence) {
  const stretch = (kind, label, { from, to }) =>
    ({ kind, label, start: from ? Date.parse(from) : -Infinity, end: to ? Date.parse(to) : Infinity });
  const { gaps, unavailable, retained } = evidence;
  return [
    stretch("outside", retained.from ? "Before the oldest row that is kept" : "Nothing is stored", { to: retained.from }),
    ...gaps.map((gap) => stretch("gap", `Gap on ${gap.node ?? "any node"}: ${gap.reason}`, gap)),
    // The newest are listed, so the others ended no later than the last of those.
    ...(evidence.gap_count > gaps.length ? [stretch("gap", "More gaps than can be listed", { to: gaps.at(-1).to })] : []),
    ...unavailable.map((source) => stretch("unreadable", `Unreadable: ${source.reason}`, source)),
  ];
}
