// The first page: runners, findings, and the grid of ops by runners.

/** How many findings, caveats and rows are drawn before the reader asks for all. */
const FIRST_FINDINGS = 12;
const FIRST_CAVEATS = 20;
const FIRST_ROWS = 400;

function tally(own) {
  const sums = { all: own.length, good: 0, bad: 0, warn: 0, exact: 0, used: 0 };
  for (const result of own) {
    sums[toneOf(result)] += 1;
    sums.exact += result.verdict === "exact";
    sums.used = Math.max(sums.used, result.used);
  }
  return sums;
}

/** The nouns of the lists that the reader has asked for in full. They stay so on the way back. */
const unabridged = new Set();

/** `draw` of the first `limit` items, and a button that draws them all. */
function abridged(items, limit, noun, draw) {
  if (unabridged.has(noun)) return h("div", {}, draw(items));
  const holder = h("div", {}, draw(items.slice(0, limit)));
  const click = () => {
    unabridged.add(noun);
    replace(holder, draw(items));
  };
  if (items.length > limit) {
    holder.append(
      h("p", {}, h("button", { type: "button", click }, `Show all ${counted(items.length, noun)}`)),
    );
  }
  return holder;
}

function runnersTable() {
  const row = ({ name, about, available, identical, due }) => {
    const sums = tally(results.filter((result) => result.runner === name));
    const parts = ["good", "warn", "bad"].filter((tone) => sums[tone] > 0);
    const cells = [
      h("a", { href: address({ on: name }) }, name),
      available
        ? `${grouped(identical)} / ${grouped(due)}`
        : h("span.badge.warn", {}, "unavailable"),
      h(
        "div.stack",
        {},
        parts.map((tone) => h(`i.${tone}`, { style: `flex:${sums[tone]}` })),
      ),
      available && (sums.bad > 0 ? h("span.badge.bad", {}, grouped(sums.bad)) : "0"),
      available && grouped(sums.warn),
      h("span.faint", {}, about),
    ];
    return h(
      "tr",
      {},
      cells.map((cell) => h("td", {}, cell)),
    );
  };
  const head = ["runner", "identical", "", "failed", "declined or known", "about"];
  const rows = [
    h(
      "tr",
      {},
      head.map((name) => h("th", {}, name)),
    ),
    overview.runners.map(row),
  ];
  return h("div.scroll", { style: "margin-top:12px" }, h("table.listing", { id: "runners" }, rows));
}

const SEVERITY_TONES = { broken: "bad", wrong: "bad", imprecise: "warn", convention: "note" };

function findingCard({ number, severity, title, extent, gist, isNew, example }) {
  return h(
    "a.finding",
    { href: addressOf(results[example]) },
    h("span.faint", {}, number),
    h(
      "span",
      {},
      h(`span.badge.${SEVERITY_TONES[severity]}`, {}, severity),
      " ",
      h("b", {}, isNew && [h("span.badge.bad", {}, "new"), " "], title),
    ),
    h("span.extent", {}, extent),
    h("span.gist.faint", {}, gist),
  );
}

function settingsBox({ lines }) {
  const text = lines.join("\n");
  return h(
    "div.box.command",
    {},
    h("pre.settings", {}, text),
    copyButton("Copy", () => text),
  );
}

/** A card for each runner and reason. Such results need not fail, and are then in no finding. */
function newDeclines(listed) {
  const own = listed.filter(({ change, finding }) => change === "newly unsupported" && !finding);
  const groups = [...Map.groupBy(own, ({ runner, note }) => `${runner}\n${note}`).values()];
  const card = (group) => {
    const { runner, change, verdict, note } = group[0];
    const ops = [...new Set(group.flatMap((result) => result.case.ops))];
    const more = ops.length > 3 ? ` and ${ops.length - 3} more` : "";
    const title = `${ops.slice(0, 3).join(", ")}${more} on ${runner}: ${verdict}`;
    return h(
      "a.finding",
      { href: addressOf(group[0], { ...state, change, on: runner }) },
      h("span"),
      h("b", {}, h("span.badge.warn", {}, "new"), " ", title),
      h("span.extent", {}, counted(group.length, "case")),
      h("span.gist.faint", {}, note),
    );
  };
  return (
    groups.length > 0 && [
      heading("Newly unsupported", "since the baseline"),
      abridged(groups, FIRST_FINDINGS, "decline", (some) => some.map(card)),
    ]
  );
}

const excuseOf = (own) =>
  ["known", "inconclusive"].find((name) => own.some(({ verdict }) => verdict === name)) ??
  "declined";

function gridCell(op, runner, own) {
  if (!own) return h("td");
  const { all, good, bad, warn, exact, used } = tally(own);
  const tone = bad > 0 ? "bad" : warn > 0 ? "warn" : "good";
  const remark =
    bad > 0
      ? h("b", {}, `${grouped(bad)} failed`)
      : good === 0
        ? h("b", {}, excuseOf(own))
        : exact === good
          ? h("span.faint", {}, "exact")
          : [meter(used), h("span.faint", {}, percent(used))];
  const title = `${good} identical, ${bad} failed, ${warn} declined or known`;
  // What a reader wants first: a failure, else what is declined, else the result nearest its limit.
  const first = own.find((result) =>
    tone === "good" ? result.used === used : toneOf(result) === tone,
  );
  const href = addressOf(first, { ...state, op, on: runner });
  return h(
    "td",
    {},
    h(`a.${tone}`, { href, title }, h("span", {}, `${grouped(good)}/${grouped(all)}`), remark),
  );
}

function grid(found) {
  const rows = new Map();
  const runners = new Set(overview.runners.filter((one) => one.available).map((one) => one.name));
  for (const result of found) {
    runners.add(result.runner);
    for (const op of result.case.ops) {
      if (!rows.has(op)) rows.set(op, { op, failed: 0, cells: new Map() });
      const row = rows.get(op);
      row.failed += result.failed;
      if (!row.cells.has(result.runner)) row.cells.set(result.runner, []);
      row.cells.get(result.runner).push(result);
    }
  }
  const words = searchWords();
  const isNamed = ({ op }) => words.includes(op.toLowerCase());
  const sorted = [...rows.values()].sort(
    (a, b) => isNamed(b) - isNamed(a) || b.failed - a.failed || (a.op < b.op ? -1 : 1),
  );
  const row = ({ op, cells }) =>
    h(
      "tr",
      {},
      h("th", { scope: "row", title: op }, op),
      [...runners].map((runner) => gridCell(op, runner, cells.get(runner))),
    );
  const head = () =>
    h(
      "thead",
      {},
      h(
        "tr",
        {},
        h("td"),
        [...runners].map((runner) => h("th", { scope: "col" }, runner)),
      ),
    );
  return abridged(sorted, FIRST_ROWS, "row", (some) =>
    h("div.scroll", {}, h("table.grid", {}, head(), h("tbody", {}, some.map(row)))),
  );
}

function removedTable(removed) {
  const row = (one) =>
    h(
      "tr",
      {},
      h("td.mono", {}, one.case),
      h("td", {}, one.runner),
      h("td.faint", {}, `was ${one.was}`),
      h("td", {}, one.regression && h("span.badge.bad", {}, "regression")),
    );
  return abridged(removed, FIRST_FINDINGS, "result", (some) =>
    h("table.listing", { id: "removed" }, some.map(row)),
  );
}

/** A port's run has one result, and its reader has come for the layer. */
function portSection(result) {
  const [text, pictures] = details[result.at] ?? [];
  return (
    pictures?.layers && [
      text.message && h(`pre.callout.${toneOf(result)}`, { style: "margin-top:14px" }, text.message),
      layersFigure(pictures.layers),
    ]
  );
}

/** `found` is what the search leaves, and `listed` what the filters leave of that. */
function overviewPage(found, listed) {
  const { status, changes, caveats, provenance, runners, removed, severities, settings } = overview;
  const findings = [...new Set(listed.map((result) => result.finding).filter(Boolean))];
  const remark = "identical of all; a bar is the most that any element uses of its allowance";
  // A cell that has been clicked narrows the list, and leaves the grid whole.
  const gridded = filtered(found);
  const isSelection = ([name]) => name === "selection";
  return [
    h("h2", {}, status[0].toUpperCase() + status.slice(1)),
    h(
      "p.faint",
      {},
      provenance
        .filter((pair) => !isSelection(pair))
        .map((pair) => pair.join(" "))
        .join(" · "),
    ),
    provenance
      .filter(isSelection)
      .map(([, words]) => h("p.faint", {}, "Only ", h("code", {}, words))),
    changes && callout("note", "Since the baseline", changes),
    runners.length > 0 && runnersTable(),
    findings.length > 0 && [
      heading("Findings", `by cause, the most serious first: ${severities}`),
      abridged(findings, FIRST_FINDINGS, "finding", (some) => some.map(findingCard)),
    ],
    results.length === 1 && portSection(results[0]),
    settings.length > 0 && [
      heading("Settings", "if a runner is meant to differ so, declare it in twinsor.toml"),
      settings.map(settingsBox),
    ],
    newDeclines(listed),
    caveats.length > 0 && [
      heading("Loosened or left out"),
      abridged(caveats, FIRST_CAVEATS, "line", (some) =>
        h(
          "ul",
          { id: "caveats" },
          some.map((line) => h("li", {}, line)),
        ),
      ),
    ],
    gridded.length > 0 && [heading(runners.length > 0 ? "Ops" : "Files", remark), grid(gridded)],
    removed?.length > 0 && [
      heading("Removed", "in the baseline, and not in this run"),
      removedTable(removed),
    ],
  ];
}
