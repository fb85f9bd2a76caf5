// The catalog's tree.

// By id, whether the reader has opened or closed a branch.
const branches = new Map();

const leavesOf = (objects) => (objects ?? []).flatMap((object) => (object.objects ? leavesOf(object.objects) : [object]));
const isSought = (object) => [object.coordinate, object.kind, object.tier, object.comment].join("\n").toLowerCase().includes(view.search);

function objectNamed(name) {
  return leavesOf(listings.catalog.items).find((object) => object.coordinate.toLowerCase() === name.toLowerCase());
}

function drawCatalog() {
  const { items } = listings.catalog;
  const leaves = leavesOf(items);
  const [all, found] = [counted(leaves.length, "object"), leaves.filter(isSought).length];
  const entries = (items ?? []).map(catalogEntry).filter(Boolean);
  fillListing("catalog", entries, found === leaves.length ? all : `${number(found)} of ${all}`, "There is nothing that you may see.");
}

function catalogEntry(object) {
  const label = [html("b", {}, object.name), quiet([object.kind, object.tier, object.comment].filter(Boolean).join(" · "))];
  if (!object.objects) return isSought(object) && listedEntry("table", object.coordinate, label);
  const inside = object.objects.map(catalogEntry).filter(Boolean);
  if (!inside.length && !isSought(object)) return null;
  const holdsShown = panel.kind === "table" && panel.name.startsWith(`${object.coordinate}.`);
  const open = view.search || (branches.get(object.id) ?? (object.kind === "catalog" || holdsShown));
  const click = (event) => branches.set(object.id, !event.currentTarget.parentElement.open);
  const summary = html("summary", { "data-key": object.id, click }, label);
  return html("details", { open: open ? "" : null }, summary, html("div", {}, inside.length ? inside : quiet("empty")));
}

function openBestObject() {
  const found = leavesOf(listings.catalog.items).filter(isSought);
  const best = found.find((object) => [object.name, object.coordinate].some((name) => name.toLowerCase() === view.search)) ?? found[0];
  if (best) openPanel("table", best.coordinate);
}
