// Compared files that are not tensors: text and images.

/** `text` with the words marked that `other` does not have in their place. */
function marked(text, other) {
  const split = (line) => line.match(/[\p{L}\p{N}_.+-]+|\s+|./gu) ?? [];
  const [words, others] = [split(text), split(other)];
  const isSame = (word, own) => word === own || (word.trim() === "" && own.trim() === "");
  if (words.length === others.length) {
    return words.map((word, at) => (isSame(word, others[at]) ? word : h("mark", {}, word)));
  }
  const shortest = Math.min(words.length, others.length);
  let [start, end] = [0, 0];
  while (start < shortest && words[start] === others[start]) start += 1;
  while (start + end < shortest && words.at(-1 - end) === others.at(-1 - end)) end += 1;
  const part = (from, to) => words.slice(from, to).join("");
  return [part(0, start), h("mark", {}, part(start, words.length - end)), part(words.length - end)];
}

/** A unified diff, shown side by side. */
function lineDiff(diff) {
  const rows = [];
  let [numbers, pending] = [
    [0, 0],
    [[], []],
  ];
  const half = (side, tone, text, other) =>
    text === undefined
      ? h("td.gap", { colspan: 2 })
      : [
          h(`td.number.${tone}`, {}, numbers[side]++),
          h(`td.${tone}`, {}, other === undefined ? text : marked(text, other)),
        ];
  const flush = () => {
    const [golden, current] = pending;
    for (let at = 0; at < Math.max(golden.length, current.length); at += 1) {
      rows.push(
        h(
          "tr",
          {},
          half(0, "good", golden[at], current[at]),
          half(1, "bad", current[at], golden[at]),
        ),
      );
    }
    pending = [[], []];
  };
  const gap = (text) => rows.push(h("tr", {}, h("td.gap", { colspan: 4 }, text)));
  // The first two lines name the sides.
  for (const line of diff.split("\n").slice(2)) {
    const hunk = line.match(/^@@ -(\d+)\S* \+(\d+)/);
    if (line[0] === "-" || line[0] === "+") {
      pending[Number(line[0] === "+")].push(line.slice(1));
      continue;
    }
    flush();
    if (hunk) {
      numbers = [Number(hunk[1]), Number(hunk[2])];
      if (numbers[0] > 1) gap("⋯");
    } else if (line === "...") {
      gap("the rest of the diff is left out");
    } else {
      rows.push(h("tr", {}, half(0, "", line.slice(1)), half(1, "", line.slice(1))));
    }
  }
  flush();
  const head = h(
    "tr",
    {},
    ["Golden", "Current"].map((name) => [h("th.number"), h("th", {}, name)]),
  );
  return h("table.diff.mono", { style: "margin-top:14px" }, head, rows);
}

/** Kept from one image to the next, so that a reader can page through diffs. */
let imageMode = "Side by side";

function imageViewer({ golden, current, diff, bounds, reduced }) {
  // An image is enlarged to fill its column, but not past the height of the window.
  const load = ({ target }) => {
    const { naturalWidth: width, naturalHeight: height } = target;
    const frame = target.closest(".slider, .boxed") ?? target;
    frame.style.maxWidth = `max(${width}px, ${(75 * width) / height}vh)`;
    target.classList.toggle("small", width < target.width / 2);
  };
  const image = (data, alt) => h("img", { src: `data:image/png;base64,${data}`, alt, load });
  const slider = () => {
    const input = ({ target }) => target.parentNode.style.setProperty("--at", `${target.value}%`);
    return h(
      "figure.single",
      {},
      h("figcaption.ends", {}, h("span", {}, "Golden"), h("span", {}, "Current")),
      h(
        "div.slider",
        { style: "--at:50%" },
        image(golden, "golden"),
        image(current, "current"),
        h("input", { type: "range", value: 50, input, "aria-label": "Where the golden ends" }),
      ),
    );
  };
  // A lone pixel is hard to find, so a box is drawn around all that differ.
  const boxed = () => {
    const [left, top, right, bottom] = bounds.map((share) => 100 * share);
    return h(
      "div.boxed",
      {},
      image(diff, "diff"),
      h("i", { style: `inset:${top}% ${100 - right}% ${100 - bottom}% ${left}%` }),
    );
  };
  const views = {
    "Side by side": () =>
      h(
        "div.pair",
        {},
        figure("Golden", "", image(golden, "golden")),
        figure("Current", "", image(current, "current")),
      ),
    ...(diff && {
      Slider: slider,
      Diff: () =>
        h("div.single", {}, figure("Diff", "the pixels that differ are red, and boxed", boxed())),
    }),
  };
  const stage = h("div.images");
  const show = (mode) => {
    buttons.forEach((button) => button.setAttribute("aria-pressed", button.textContent === mode));
    replace(stage, views[mode]());
  };
  const buttons = Object.keys(views).map((mode) =>
    h("button", { type: "button", click: () => show((imageMode = mode)) }, mode),
  );
  show(imageMode in views ? imageMode : "Side by side");
  const remark = reduced && h("span.faint", {}, "scaled down to fit in this page");
  return [h("div.row", { style: "margin-top:14px" }, buttons, remark), stage];
}
