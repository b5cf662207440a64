// The list, its filters, and the keyboard. All state is in the address, so every view has a link.

/** How many rows of the list are drawn at a time. */
const PAGE = 100;

let [found, listed, drawn, filterKey, open] = [[], [], { from: 0, to: 0 }, undefined, undefined];

/** Typing on and paging replace the address, so that Back skips over them. */
function go(target, isStep = false) {
  const isSame = (location.hash || "#") === target;
  history[isStep || isSame ? "replaceState" : "pushState"](null, "", target);
  render();
}

/** The browser would scroll before the page could note where the reader was. */
function followLink(event) {
  const link = event.target.closest('a[href^="#"]');
  if (!link || event.ctrlKey || event.metaKey || event.shiftKey || event.altKey) return;
  event.preventDefault();
  go(link.getAttribute("href"));
  // After a click, and not Enter, the arrows belong to what has been opened.
  if (event.detail > 0) $("main").focus({ preventScroll: true });
}

/** How far each view was scrolled when the reader left it, by its address. */
const places = new Map();

const currentPlace = () => ({
  page: scrollY,
  main: $("main").scrollTop,
  list: { ...drawn, top: $("list").scrollTop },
});

function restoreList({ from, to, top }) {
  drawList(from);
  while (drawn.to < to) extendList();
  $("list").scrollTop = top;
}

function drawChips(scope) {
  const toggles = (key, names, toneOfName) => {
    const counts = new Map();
    for (const result of scope) counts.set(result[key], (counts.get(result[key]) ?? 0) + 1);
    const active = chosen(key);
    return [...new Set([...names.filter((name) => counts.has(name)), ...active])].map((name) => {
      const isOn = active.includes(name);
      const next = isOn ? active.filter((other) => other !== name) : [...active, name];
      return h(
        "button",
        {
          type: "button",
          "aria-pressed": isOn,
          "data-name": name,
          click: () => go(address({ [key]: next.join(",") })),
        },
        h(`i.dot.${toneOfName(name)}`),
        name,
        h("span.faint", {}, grouped(counts.get(name) ?? 0)),
      );
    });
  };
  const pill = (key, text) =>
    state[key] &&
    h(
      "button",
      {
        type: "button",
        "aria-pressed": true,
        "data-name": key,
        title: "Remove this filter",
        click: () => go(address({ [key]: "" })),
      },
      `${text} ×`,
    );
  const tone = (name) =>
    isIdentical(name)
      ? "good"
      : ["unsupported", "partial", "known", "inconclusive"].includes(name)
        ? "warn"
        : "bad";
  const focused = document.activeElement?.dataset.name;
  replace(
    $("chips"),
    toggles("verdict", overview.verdicts, tone),
    toggles("change", overview.changeNames, () => "note"),
    pill("op", state.op),
    pill("on", `on ${state.on}`),
  );
  [...$("chips").children].find((chip) => focused && chip.dataset.name === focused)?.focus();
}

function listRows(from, to) {
  return listed.slice(from, to).map((result, offset) => {
    const {
      finding,
      case: { start, end },
    } = result;
    const startsGroup =
      from + offset === drawn.from || listed[from + offset - 1].finding !== finding;
    const title = finding ? `${finding.number}. ${finding.title}` : "Results that do not fail";
    const hasPoint = start !== "" && end.includes("=");
    return [
      startsGroup && h("h4", { title }, title),
      h(
        "a",
        { href: addressOf(result), title: result.case.id, "data-at": result.at },
        h(`i.dot.${toneOf(result)}`),
        h("span", {}, hasPoint ? start.slice(0, -1) : result.case.id),
        h(
          "span.faint",
          {},
          [result.runner, result.change ?? result.verdict].filter(Boolean).join(" · "),
        ),
        hasPoint && h("span.mono.faint", {}, end),
      ),
    ];
  });
}

/** Draws the list from `from`; scrolling draws on. */
function drawList(from) {
  drawn = { from, to: from + PAGE };
  const click = () => drawList(Math.max(0, from - PAGE));
  replace(
    $("list"),
    from > 0 &&
      h(
        "p",
        {},
        h("button", { type: "button", click }, `Back through ${counted(from, "earlier result")}`),
      ),
    listRows(from, drawn.to),
    listed.length === 0 && h("p.faint", {}, "Nothing matches."),
  );
  $("list").scrollTop = 0;
}

function extendList() {
  fill($("list"), {}, listRows(drawn.to, (drawn.to += PAGE)));
}

function markOpenRow() {
  $("list").querySelector("[aria-current]")?.removeAttribute("aria-current");
  const at = listed.indexOf(open);
  if (at < 0) return;
  if (at === drawn.to) extendList();
  else if (at < drawn.from || at > drawn.to) drawList(Math.max(0, at - PAGE / 2));
  const row = $("list").querySelector(`[data-at="${open.at}"]`);
  row.setAttribute("aria-current", "true");
  // Not `scrollIntoView`, which on a narrow screen would scroll the whole page.
  const [own, list] = [row, $("list")].map((node) => node.getBoundingClientRect());
  if (own.top < list.top + own.height || own.bottom > list.bottom) {
    $("list").scrollTop += own.top - list.top - list.height / 3;
  }
}

let rendered;
function render(isReturn = false) {
  if (rendered === location.hash) return;
  places.set(rendered, currentPlace());
  [rendered, state] = [location.hash, readAddress()];
  const place = (isReturn || state.case === undefined) && places.get(rendered);
  const key = JSON.stringify(FILTERS.map((name) => state[name]));
  if (key !== filterKey) {
    [filterKey, found] = [key, searched()];
    const scope = narrowed(found);
    listed = filtered(scope);
    if ($("search").value !== (state.q ?? "")) $("search").value = state.q ?? "";
    $("count").textContent = counted(listed.length, "result");
    drawChips(scope);
    drawList(0);
  }
  if (place) restoreList(place.list);
  open = state.case === undefined ? undefined : openResult();
  const isLost = state.case !== undefined && !open;
  replace(
    $("main"),
    isLost &&
      callout("warn", "Not in this run", [state.case, state.runner].filter(Boolean).join(" on ")),
    open ? resultPage(open) : overviewPage(found, listed),
  );
  document.body.classList.toggle("searching", !open && FILTERS.some((name) => state[name]));
  $("main").scrollTop = place?.main ?? 0;
  scrollTo(0, place?.page ?? 0);
  document.title = `${open ? open.case.id : overview.status} · Twinsor`;
  markOpenRow();
}

function step(by) {
  const next = listed[Math.max(0, listed.indexOf(open) + by)];
  if (next) go(addressOf(next), open !== undefined);
}

function stepFinding(by) {
  const seen = new Set([undefined]);
  const firsts = listed.filter(({ finding }) => !seen.has(finding) && seen.add(finding));
  const next =
    firsts[Math.max(0, firsts.findIndex((first) => first.finding === open?.finding) + by)];
  if (next) go(addressOf(next), open !== undefined);
}

const THEME_KEY = "twinsor-theme";

/** A browser may refuse a local file its storage. The theme then lasts until a reload. */
function stored(use) {
  try {
    return use(localStorage);
  } catch {
    return null;
  }
}

/** Switching back to the system's theme follows the system again. */
function switchTheme() {
  const { dataset } = document.documentElement;
  const system = matchMedia("(prefers-color-scheme: dark)").matches ? "dark" : "light";
  const next = (dataset.theme || system) === "dark" ? "light" : "dark";
  dataset.theme = next === system ? "" : next;
  stored((storage) => storage.setItem(THEME_KEY, dataset.theme));
}

const SCROLL_KEYS = ["ArrowDown", "ArrowUp", "PageDown", "PageUp", "Home", "End", " "];

function onKey(event) {
  if (event.ctrlKey || event.metaKey || event.altKey) return;
  const leave = () => $("search").blur();
  const back = () => go(state.case === undefined ? "#" : address({ case: "", runner: "" }));
  const enterList = () => {
    leave();
    step(0);
  };
  // The arrows scroll a long failure, unless the list has the focus.
  const isInList = $("list").contains(event.target);
  const keys =
    event.target === $("search")
      ? { Escape: leave, Enter: enterList, ArrowDown: enterList }
      : {
          j: () => step(1),
          k: () => step(-1),
          n: () => stepFinding(1),
          p: () => stepFinding(-1),
          t: switchTheme,
          Escape: back,
          "/": () => {
            $("search").focus();
            $("search").select();
          },
          ...(isInList && { ArrowDown: () => step(1), ArrowUp: () => step(-1) }),
        };
  if (!Object.hasOwn(keys, event.key)) {
    // The browser scrolls whatever has the focus once this handler returns.
    const isTaken = event.target.closest?.("main, input, button");
    if (SCROLL_KEYS.includes(event.key) && !isTaken) $("main").focus({ preventScroll: true });
    return;
  }
  event.preventDefault();
  keys[event.key]();
  if (isInList && event.key !== "/") $("list").querySelector("[aria-current]")?.focus();
}

$("state").classList.add(overview.passes ? "good" : "bad");
$("state").textContent = overview.passes ? "passed" : "failed";
$("line").textContent = overview.line;
$("theme").addEventListener("click", switchTheme);
$("search").addEventListener("input", ({ target }) => {
  const isUnderWay = Boolean(state.q) && state.case === undefined;
  go(address({ q: target.value, case: "", runner: "" }), isUnderWay);
});
$("list").addEventListener("scroll", ({ target }) => {
  if (target.scrollTop + 2 * target.clientHeight > target.scrollHeight && drawn.to < listed.length)
    extendList();
});
document.documentElement.dataset.theme = stored((storage) => storage.getItem(THEME_KEY)) ?? "";
history.scrollRestoration = "manual";
addEventListener("hashchange", () => render(true));
addEventListener("click", followLink);
addEventListener("keydown", onKey);
render();
