// The panel beside the graph. It shows one model, table or environment, and the address says which.

const PANELS = {
  model: { tab: "models", draw: modelPanel, load: async (name) => view.byName.has(name) && source.details(name) },
  table: { tab: "catalog", draw: objectPanel, load: loadObject },
  env: { tab: "environments", draw: diffPanel, load: loadDiff },
};
const newPanel = (kind, name, opener) => ({ kind, name, opener, data: null, failure: null, unfolded: new Set(), loading: false, again: false });
let panel = newPanel(null, null);

const choose = (name) => openPanel("model", name);
const addressOf = (kind, name) => (kind ? `#${new URLSearchParams({ [kind]: name })}` : "#");

function openPanel(kind, name) {
  if (kind !== panel.kind || name !== panel.name) history.pushState(null, "", addressOf(kind, name));
  showPanel(kind, name);
}

function followAddress() {
  const given = new URLSearchParams(location.hash.slice(1));
  const kind = Object.keys(PANELS).find((each) => given.get(each)) ?? null;
  if (!kind) return panel.kind && showPanel(null, null);
  const name = (kind === "model" && modelNamed(given.get(kind))?.name) || given.get(kind);
  history.replaceState(null, "", addressOf(kind, name));
  if (!byId(`show-${PANELS[kind].tab}`).hidden) showTab(PANELS[kind].tab);
  showPanel(kind, name);
}

function showPanel(kind, name) {
  const focused = document.activeElement;
  const opener = panel.kind ? panel.opener : { element: focused, key: focused.dataset?.key, top: scrollY };
  if (!view.chosen && view.nodes.length > SMALL_GRAPH) graph.near = true;
  graph.all = false;
  panel = newPanel(kind, name, opener);
  drawPanel();
  drawGraph();
  drawTab();
  loadPanel();
  if (kind) {
    byId("details").scrollTop = 0;
    byId("details").focus({ preventScroll: true });
    // On a narrow screen the page itself scrolls, under the banner.
    scrollBy(0, byId("details").getBoundingClientRect().top - byId("banner").offsetHeight - 8);
  } else {
    if (!(opener.key && focusOn(byId("board"), opener.key))) opener.element.focus({ preventScroll: true });
    scrollTo(0, opener.top);
  }
}

// One request at a time. What was on show stays while the server is away, and goes if it refuses.
async function loadPanel() {
  const own = panel;
  own.again = own.loading;
  if (!own.kind || own.loading) return;
  own.loading = true;
  const found = await PANELS[own.kind].load(own.name, own.data).then(
    (data) => ({ data, failure: null }),
    (failure) => ({ data: failure.passing ? own.data : null, failure }),
  );
  own.loading = false;
  if (own !== panel) return;
  const same = JSON.stringify(found.data) === JSON.stringify(own.data) && found.failure?.message === own.failure?.message;
  Object.assign(own, found);
  if (!same) drawPanel();
  if (own.again) loadPanel();
}

function drawPanel() {
  const { kind, name, data, failure } = panel;
  view.chosen = kind === "model" && view.byName.has(name) ? name : null;
  byId("details").hidden = !kind;
  byId("board").classList.toggle("open", Boolean(kind));
  refill(byId("details"), kind && PANELS[kind].draw(name, data, failure?.message));
}

function panelTitle(name, label) {
  const close = html("button", { "data-key": "close", title: "Esc", click: () => openPanel(null, null) }, "Close");
  return html("div", { class: "title" }, html("h2", {}, name), label, close);
}

// What is hidden gets the same words as what does not exist.
const unknownPanel = (name, noun) => [panelTitle(name), html("p", { role: "alert" }, `There is no ${noun} of this name that you may see.`)];

function unfolding(part, count) {
  const click = () => (panel.unfolded.add(part), drawPanel());
  return count > 0 && html("button", { class: "more", click }, `and ${number(count)} more`);
}
