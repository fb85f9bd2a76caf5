// The catalog's tree. A branch is read each time that it is opened.

function showTab(tab) {
  byId("table").hidden = tab !== "models";
  byId("catalog").hidden = tab !== "catalog";
  for (const each of ["models", "catalog"]) byId(`show-${each}`).setAttribute("aria-pressed", each === tab);
  if (tab === "catalog") fillBranch(byId("catalog"), null);
  else drawTable();
}

async function fillBranch(element, parent) {
  try {
    const objects = await source.objects(parent);
    refill(element, objects.length ? objects.map(catalogEntry) : quiet("empty"));
  } catch (error) {
    refill(element, quiet(error.message));
  }
}

function catalogEntry(object) {
  const label = [html("b", {}, object.name), quiet([object.kind, object.tier, object.comment].filter(Boolean).join(" · "))];
  if (!["catalog", "schema"].includes(object.kind)) return html("div", {}, label);
  const inside = html("div", {}, quiet("Loading…"));
  const toggle = (event) => event.target.open && fillBranch(inside, object);
  return html("details", { toggle, open: object.kind === "catalog" ? "" : null }, html("summary", {}, label), inside);
}
