// The run as html.rs packed it, and the part of it that the address asks for.

const { overview, table, details } = JSON.parse($("data").textContent);

const cases = table.cases.map(([start, end, ops]) => ({
  start: table.words[start],
  end: table.words[end],
  id: table.words[start] + table.words[end],
  ops: table.ops[ops].map((word) => table.words[word]),
}));

const results = table.results.map(
  ([own, runner, verdict, failed, used, note, change, was], at) => ({
    at,
    case: cases[own],
    runner: table.words[runner],
    verdict: overview.verdicts[verdict],
    failed: failed === 1,
    used: used / 1e6,
    note: table.notes[note],
    change: overview.changeNames[change - 1],
    was: overview.verdicts[was - 1],
    finding: undefined,
  }),
);

overview.findings.forEach((finding, at) => {
  finding.number = at + 1;
  for (const member of finding.members) results[member].finding = finding;
});

const isIdentical = (verdict) => verdict === "exact" || verdict === "close";
const toneOf = (result) => (result.failed ? "bad" : isIdentical(result.verdict) ? "good" : "warn");

/** The order of the list: the findings, each with its example first; then the rest, as they ran. */
const ordered = [
  ...overview.findings
    .flatMap(({ example, members }) => [example, ...members.filter((at) => at !== example)])
    .map((at) => results[at]),
  ...results.filter((result) => !result.failed),
];

// `case` and `runner` name the open result. The other keys filter the list and the grid.
const FILTERS = ["q", "verdict", "change", "op", "on"];
const readAddress = () => Object.fromEntries(new URLSearchParams(location.hash.slice(1)));
let state = readAddress();

/** The address of the page with `changes` made; an empty value removes its key. */
function address(changes, from = state) {
  const kept = Object.entries({ ...from, ...changes }).filter(([, value]) => value);
  const encode = (text) => encodeURIComponent(text).replace(/%(2F|3D|2C)/g, decodeURIComponent);
  return "#" + kept.map(([key, value]) => `${encode(key)}=${encode(value)}`).join("&");
}

const addressOf = (result, from) => address({ case: result.case.id, runner: result.runner }, from);
const chosen = (key) => state[key]?.split(",").filter(Boolean) ?? [];

function openResult() {
  const own = results.filter((result) => result.case.id === state.case);
  if (state.runner) return own.find((result) => result.runner === state.runner);
  return own.find((result) => result.failed) ?? own[0];
}

const searchWords = () => (state.q ?? "").toLowerCase().split(/\s+/).filter(Boolean);

/** Those that have every word of the search. Cases of an op that it names come first. */
function searched() {
  const words = searchWords();
  if (words.length === 0) return ordered;
  const isNamed = (op) => words.includes(op.toLowerCase());
  const rank = ({ case: { ops } }) => (!ops.some(isNamed) ? 2 : ops.every(isNamed) ? 0 : 1);
  const found = ordered.filter((result) => {
    result.text ??= [
      result.case.id,
      ...result.case.ops,
      result.runner,
      result.verdict,
      result.note,
      result.finding?.title,
      result.finding?.severity,
      result.finding?.cause,
      ...(details[result.at]?.[0].differences.flatMap(({ hints }) => hints ?? []) ?? []),
    ]
      .join(" ")
      .toLowerCase();
    return words.every((word) => result.text.includes(word));
  });
  return found.sort((a, b) => rank(a) - rank(b));
}

function narrowed(found) {
  const { op, on } = state;
  return found.filter(
    (result) => (!op || result.case.ops.includes(op)) && (!on || result.runner === on),
  );
}

function filtered(found) {
  const [verdicts, changes] = [chosen("verdict"), chosen("change")];
  const allows = (list, value) => list.length === 0 || list.includes(value);
  return found.filter(
    (result) => allows(verdicts, result.verdict) && allows(changes, result.change),
  );
}
