// What every part shares: the states, what is on show, and the making of elements. Text is never parsed as markup.

// Worst first. Each has a sign, so that colour is never the only cue.
const SIGNS = { failed: "✕", blocked: "⊘", stale: "▲", late: "◆", missing: "○", stale_ok: "≈", fresh: "✓", source: "▤" };
const STATES = Object.keys(SIGNS).slice(0, -1);
const TROUBLES = STATES.slice(0, 5);

const view = { overview: null, nodes: [], models: [], byName: new Map(), chosen: null, state: null, search: "", tab: "models" };
const byId = (id) => document.getElementById(id);

function dress(element, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) {
    if (typeof value === "function") element.addEventListener(name, value);
    else if (value != null) element.setAttribute(name, value);
  }
  for (const child of children.flat(Infinity)) if (child) element.append(child);
  return element;
}
const html = (tag, attributes = {}, ...children) => dress(document.createElement(tag), attributes, children);
const svg = (tag, attributes = {}, ...children) =>
  dress(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);
const quiet = (text, tag = "span") => html(tag, { class: "quiet" }, text);
const badge = (state) => html("span", { class: `state ${state}` }, `${SIGNS[state]} ${state.replace("_", " ")}`);

// Replaces the content, and keeps the reader's place: the scroll, and the focus by `data-key`.
function refill(parent, ...children) {
  const key = parent.contains(document.activeElement) && document.activeElement.dataset.key;
  const top = parent.scrollTop;
  parent.replaceChildren(dress(document.createDocumentFragment(), {}, children));
  parent.scrollTop = top;
  if (key) focusOn(parent, key);
}

function focusOn(parent, key) {
  const found = [...parent.querySelectorAll("[data-key]")].find((each) => each.dataset.key === key);
  found?.focus({ preventScroll: true });
  return found;
}

function setText(element, text) {
  if (element.textContent !== text) element.textContent = text;
}

// An element whose text `tick` keeps up to date.
function ticking(tell, tag = "span") {
  return Object.assign(html(tag, { "data-ticks": "" }, tell()), { tick() { setText(this, tell()); } });
}

const number = (count) => count.toLocaleString("en");
const counted = (count, noun) => `${number(count)} ${noun}${count === 1 ? "" : "s"}`;
const share = (part) => (part == null ? "–" : `${Math.floor(part * 1000) / 10}%`);
const took = (seconds) => (seconds == null ? "–" : seconds < 60 ? `${seconds.toFixed(2)} s` : span(seconds));
const MOMENT = new Intl.DateTimeFormat("en-GB", { month: "short", day: "numeric", hour: "2-digit", minute: "2-digit" });
const moment = (instant) => MOMENT.format(new Date(instant));

function span(seconds) {
  if (seconds == null) return "–";
  const whole = Math.max(0, Math.floor(seconds));
  for (const [size, unit, lesserSize, lesser] of [[86400, "d", 3600, "h"], [3600, "h", 60, "min"], [60, "min", 1, "s"]]) {
    const rest = Math.floor((whole % size) / lesserSize);
    if (whole >= size) return `${number(Math.floor(whole / size))} ${unit}${rest ? ` ${rest} ${lesser}` : ""}`;
  }
  return `${whole} s`;
}

const ageOf = (model) => (model.age_seconds == null ? null : model.age_seconds + source.secondsSinceCheck());

function usedOf(model) {
  if (model.age_seconds == null || model.threshold_seconds == null) return null;
  return ageOf(model) / Math.max(1, model.threshold_seconds);
}

const reasonText = (reason) => reason.code.replaceAll("_", " ") + (reason.detail ? `: ${reason.detail}` : "");
// Of an error, only the cause: its place and its excerpt are for the model's own panel.
const causeOf = (error) => error?.split("\n")[0].replace(/^\S+:\d+:\d+: /, "");
const whyOf = (model) => causeOf(model.error) ?? reasonsOf(model).join("; ");

function reasonsOf(model) {
  const blockage = model.blocked_by ? [`blocked, since ${model.blocked_by.join(", ") || "a model upstream"} failed`] : [];
  return [...blockage, ...model.reasons.map(reasonText), ...model.notes];
}

// The warehouse does not tell names apart by case.
const modelNamed = (name) => view.byName.get(name) ?? view.models.find((each) => each.name.toLowerCase() === name.toLowerCase());

const fact = (title, value) => html("div", {}, quiet(title), typeof value === "string" ? html("b", {}, value) : value);

// It scrolls sideways by itself, so that a wide one does not widen the page.
function grid(kind, heads, rows) {
  const line = (tag, cells) => html("tr", {}, cells.map((cell) => html(tag, {}, cell)));
  const body = html("tbody", {}, rows.map((cells) => line("td", cells)));
  return html("div", { class: `grid ${kind}` }, html("table", {}, html("thead", {}, line("th", heads)), body));
}

const valueCell = (value) => (value == null ? quiet("NULL") : typeof value === "object" ? JSON.stringify(value) : String(value));

function matches(node) {
  return (!view.state || node.state === view.state) && node.words.includes(view.search);
}

// The nodes that `side` (parents or children) leads to, nearest first.
function reach(start, side, depth = Infinity) {
  const found = new Map([[start, 0]]);
  for (const [node, distance] of found) {
    if (distance < depth) for (const next of node[side]) if (!found.has(next)) found.set(next, distance + 1);
  }
  return [...found.keys()].slice(1);
}

const rem = () => parseFloat(getComputedStyle(document.documentElement).fontSize);

function onKeys(element, actions) {
  element.addEventListener("keydown", (event) => {
    if (event.target !== element || event.ctrlKey || event.metaKey || event.altKey || !actions[event.key]) return;
    event.preventDefault();
    actions[event.key]();
  });
}
