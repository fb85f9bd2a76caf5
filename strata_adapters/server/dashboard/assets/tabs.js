// The tabs under the graph. The search is for whichever is on show.

// `best` opens what Enter in the search means: the very name if there is one, and else the first match.
const TABS = {
  models: { element: "table", draw: drawTable, best: () => (modelNamed(view.search) ? choose(modelNamed(view.search).name) : openRow()) },
  catalog: { element: "catalog", draw: drawCatalog, best: openBestObject, read: () => source.objects() },
  environments: { element: "environments", draw: drawEnvironments, best: openBestEnvironment, read: () => source.environments() },
};
const newListing = () => ({ items: null, failure: null, reading: null });
const listings = { catalog: newListing(), environments: newListing() };
const drawTab = () => TABS[view.tab].draw();

function showTab(tab) {
  view.tab = tab;
  for (const [name, { element }] of Object.entries(TABS)) {
    byId(element).hidden = name !== tab;
    byId(`show-${name}`).setAttribute("aria-pressed", name === tab);
  }
  drawTab();
  if (view.overview) loadTab(true);
}

function offerTabs() {
  byId("show-catalog").hidden = !view.overview.has_catalog;
  byId("show-environments").hidden = !view.overview.has_environments;
  if (!view.overview.has_environments) {
    listings.environments = newListing();
    refill(byId("environments"));
  }
  if (byId(`show-${view.tab}`).hidden) showTab("models");
}

// Listing environments asks the warehouse, which may bill for it, so that waits for a new check.
function loadTab(checked) {
  if (view.tab === "catalog" || (view.tab === "environments" && (checked || listings.environments.failure))) readListing(view.tab);
}

function readListing(tab) {
  const own = listings[tab];
  const settle = (items, failure) => {
    const same = JSON.stringify(items) === JSON.stringify(own.items) && failure === own.failure;
    Object.assign(own, { items, failure, reading: null });
    if (!same && own === listings[tab] && tab === view.tab) drawTab();
  };
  return (own.reading ??= TABS[tab].read().then(
    (items) => settle(items, null),
    (error) => settle(error.passing ? own.items : null, error.message),
  ));
}

// `entries` are those that match the search.
function fillListing(tab, entries, told, whenEmpty) {
  const { items, failure } = listings[tab];
  const nothing = items ? (items.length ? "Nothing matches the search." : whenEmpty) : !failure && "Loading…";
  setText(byId("matches"), items ? told : "");
  refill(byId(tab), failure && quiet(failure, "p"), entries.length ? entries : nothing && quiet(nothing, "p"));
}

function listedEntry(kind, name, label) {
  const current = panel.kind === kind && panel.name === name;
  return html("button", { class: "entry", "data-key": `${kind} ${name}`, "aria-current": current, click: () => openPanel(kind, name) }, label);
}

function forgetTabs() {
  byId("search").value = view.search = "";
  branches.clear();
  for (const tab of Object.keys(listings)) {
    listings[tab] = newListing();
    refill(byId(tab));
  }
  showTab("models");
}

function wireTabs() {
  for (const tab of Object.keys(TABS)) byId(`show-${tab}`).onclick = () => showTab(tab);
  const down = () => (view.tab === "models" ? byId("table") : byId(view.tab).querySelector(".entry"))?.focus();
  onKeys(byId("search"), { Enter: () => TABS[view.tab].best(), ArrowDown: down });
  byId("search").addEventListener("input", (event) => {
    view.search = event.target.value.trim().toLowerCase();
    filterChanged();
  });
}
