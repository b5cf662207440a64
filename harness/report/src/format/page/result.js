// The page of one result.

const MEANINGS = {
  exact: "The result is the golden, bit for bit.",
  close: "The result is within tolerance.",
};

function programSection({ first, length, steps, then, inputs, more_inputs, seed }, diverges) {
  const input = ([name, kind, values]) =>
    h(
      "tr",
      {},
      h("td"),
      h(
        "td.input",
        { title: values },
        `${name}: ${kind}`,
        values && h("span.faint", {}, ` = ${values}`),
      ),
    );
  const step = (text, at) => {
    const isFirst = first + at === diverges;
    return h(
      `tr.${isFirst ? "diverges" : ""}`,
      {},
      h("td", {}, first + at),
      h("td", {}, text, isFirst && length > 1 && h("em", {}, "first to diverge")),
    );
  };
  const remark = (text) => h("tr", {}, h("td"), h("td.faint", {}, text));
  const after = length - (first - 1) - steps.length;
  return [
    heading("Program", `seed ${seed}`),
    h(
      "div.box",
      {},
      h(
        "table.program.mono",
        {},
        inputs.map(input),
        more_inputs > 0 && remark(`and ${counted(more_inputs, "more input")}`),
        first > 1 && remark(`${counted(first - 1, "earlier step")}`),
        steps.map(step),
        after > 0 && remark(`${counted(after, "later step")}`),
        then && remark(then),
      ),
    ),
  ];
}

function failureSections([text, pictures], result) {
  const { message, listed, differences, others, diff, warnings, stderr, rerun } = text;
  const { listing, portrait: preview, images, layers } = pictures ?? {};
  const command = `twinsor ${rerun}`;
  const lacksPictures = !pictures && result.failed && differences.some((one) => one.worst);
  return [
    message && h(`pre.callout.${toneOf(result)}`, { style: "margin-top:14px" }, message),
    text.severity && h("p.faint", { id: "severity" }, `Severity: ${text.severity}`),
    listed && callout("warn", "Expected", listed),
    warnings.map((warning) => callout("warn", "Warning", warning)),
    layers && layersFigure(layers),
    listing && programSection(listing, differences[0]?.step?.number),
    differences.map((difference) => differenceSection(difference, preview)),
    others && h("p.faint", {}, `Also wrong: ${others}`),
    text.unexplained && [
      heading("Unexplained", "the part that no convention or setting accounts for"),
      differenceSection(text.unexplained),
    ],
    diff && lineDiff(diff),
    images && imageViewer(images),
    stderr && [heading("The end of stderr"), h("pre.box", {}, stderr)],
    lacksPictures &&
      h(
        "p.faint",
        {},
        "This page has no pictures of this failure. Run it again on its own to get them.",
      ),
    rerun && [
      heading("Run it again", "from the project's root"),
      h(
        "div.box.command",
        {},
        h("pre", { id: "rerun" }, command),
        copyButton("Copy", () => command),
      ),
    ],
  ];
}

function briefSections(result) {
  const { verdict, used, note, failed } = result;
  return h(
    "div",
    { style: "margin-top:14px" },
    isIdentical(verdict) && h("p", {}, MEANINGS[verdict]),
    used > 0 &&
      h("p", {}, meter(used), `Its worst element uses ${percent(used)} of its allowance.`),
    note && h(`pre.callout.${failed ? "bad" : "warn"}`, {}, note),
    failed &&
      h(
        "p.faint",
        {},
        "This page had no room for more of this failure. summary.json has it in full.",
      ),
  );
}

function resultPage(result) {
  const { finding, change, was } = result;
  const stored = details[result.at];
  const siblings = results.filter((other) => other.case === result.case && other !== result);
  const sibling = (other) =>
    h(`a.badge.${toneOf(other)}`, { href: addressOf(other) }, `${other.runner}: ${other.verdict}`);
  const link = () => location.href.split("#")[0] + addressOf(result, {});
  return [
    h(
      "div.command",
      {},
      h(
        "p.faint",
        { style: "margin-top:2px" },
        h("a", { href: address({ case: "", runner: "" }) }, "Overview"),
        finding && ` › finding ${finding.number}: ${finding.title} (${finding.extent})`,
      ),
      copyButton("Copy link", link),
    ),
    h("h2", {}, result.case.id),
    h(
      "div.row",
      { style: "margin-top:6px" },
      h(
        `span.badge.${toneOf(result)}`,
        { id: "verdict" },
        result.verdict,
        result.runner && ` on ${result.runner}`,
      ),
      change && h("span.badge.note", {}, change, was && `, was ${was}`),
      stored?.[0].source && h("span.mono.faint", {}, stored[0].source),
      siblings.length > 0 && [
        h("span.faint", { style: "margin-left:auto" }, "elsewhere"),
        siblings.map(sibling),
      ],
    ),
    stored ? failureSections(stored, result) : briefSections(result),
  ];
}
