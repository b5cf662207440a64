// A port's error at each of its dumps: local beside accumulated.

const LAYER_SERIES = [
  ["usual", "var(--faint)", "rounding explains"],
  ["accumulated", "var(--warn)", "accumulated, beside the model's own run"],
  ["local", "var(--accent)", "local, from the port's own earlier dumps"],
];

function layersFigure(layers) {
  const [width, height, left, top, bottom] = [900, 260, 52, 12, 26];
  const series = LAYER_SERIES.filter(([key]) => layers.some((one) => one[key] !== null));
  const sizes = layers.flatMap((one) => series.map(([key]) => one[key])).filter((size) => size > 0);
  const high = Math.min(Math.ceil(Math.log10(Math.max(1e-30, ...sizes))), 3);
  const low = Math.min(Math.max(Math.floor(Math.log10(Math.min(1, ...sizes))), high - 10), high - 1);
  const step = (width - left) / layers.length;
  const x = (at) => left + (at + 0.5) * step;
  // What is not finite goes at the top, and what is exact at the bottom.
  const y = (size) => {
    const power = size === null ? high : Math.min(Math.max(Math.log10(size), low), high);
    return top + ((high - power) / (high - low)) * (height - top - bottom);
  };
  const label = (attributes, text) =>
    svg("text", { fill: "var(--faint)", "font-size": 11, ...attributes }, text);
  const powers = Array.from({ length: high - low + 1 }, (_, at) => 10 ** (low + at));
  const grid = powers.map((size) => [
    svg("line", { x1: left, x2: width, y1: y(size), y2: y(size), stroke: "var(--line)" }),
    label({ x: left - 6, y: y(size) + 4, "text-anchor": "end" }, rough(size)),
  ]);
  const line = ([key, stroke]) =>
    svg("polyline", {
      class: key,
      points: layers.map((one, at) => `${x(at)},${y(one[key])}`).join(" "),
      fill: "none",
      stroke,
      "stroke-width": key === "usual" ? 1 : 1.5,
      "stroke-dasharray": key === "usual" ? "3 3" : undefined,
    });
  const name = (one) => one.layer || "the model itself";
  const [last, colour] = series.at(-1) ?? LAYER_SERIES[1];
  const column = (one, at) =>
    svg(
      "g",
      { class: one.fails ? "fails" : "passes" },
      svg(
        "title",
        {},
        `${name(one)} (${one.dump})`,
        series.map(([key, , meaning]) => `\n${rough(one[key])} ${meaning}`),
        one.share !== null && `\n${rough(one.share)} of its limit`,
      ),
      svg("rect", { x: x(at) - step / 2, width: step, height: height - bottom, fill: "transparent" }),
      svg("circle", {
        cx: x(at),
        cy: y(one[last]),
        r: one.fails ? 4 : Math.min(2.5, step / 2),
        fill: one.fails ? "var(--bad)" : colour,
      }),
    );
  const first = layers.findIndex((one) => one.fails);
  const isLate = first > layers.length / 2;
  const ends = [
    label({ x: left, y: height - 6 }, name(layers[0])),
    layers.length > 1 && label({ x: width, y: height - 6, "text-anchor": "end" }, name(layers.at(-1))),
    first >= 0 &&
      label(
        {
          x: x(first) + (isLate ? -8 : 8),
          y: Math.max(y(layers[first][last]) - 8, 10),
          "text-anchor": isLate ? "end" : "start",
          fill: "var(--bad)",
        },
        name(layers[first]),
      ),
  ];
  const key = ([, color, meaning]) => h("span.faint", {}, h("b", { style: `color:${color}` }, "— "), meaning);
  const about = "The relative error at each dump, in execution order";
  return [
    heading("Error by layer", "relative, at each dump in execution order; those that fail are red"),
    svg(
      "svg",
      { id: "layers", viewBox: `0 0 ${width} ${height}`, role: "img", "aria-label": about, style: "width:100%;max-width:none" },
      grid,
      series.map(line),
      layers.map(column),
      ends,
    ),
    h("div.row", {}, series.map(key).reverse()),
  ];
}
