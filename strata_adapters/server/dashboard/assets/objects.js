// The panel of a table, a view or a volume. It asks the server's public routes, so their grants hold for it.

const SNAPSHOTS_SHOWN = 10;

// Rows and lineage cost a query, so they are read again only when the object, or what the caller may see, has changed.
async function loadObject(name, before) {
  if (view.overview.has_catalog) await readListing("catalog");
  const object = objectNamed(name);
  if (!object && listings.catalog.failure) throw Object.assign(new Error(listings.catalog.failure), { passing: true });
  if (!object) return { object: null };
  if (!source.live) return { object, ...source.described.get(object.id) };
  const about = await source.about(object);
  const stamp = JSON.stringify([about, listings.catalog.items]);
  if (before?.stamp === stamp && !Object.values(before).some((part) => part?.passing)) return before;
  const part = (read) => read(object).catch(({ message, passing }) => ({ refusal: message, passing }));
  const [history, rows, lineage] = await Promise.all([
    object.kind === "table" && part(source.history),
    ...[source.rows, source.lineage].map((read) => object.kind !== "volume" && part(read)),
  ]);
  return { object, stamp, about, history, rows, lineage };
}

function objectPanel(name, data, failure) {
  if (!data) return [panelTitle(name), quiet(failure ?? "Loading…", "p")];
  if (!data.object) return unknownPanel(name, "table");
  const { object, about, history, rows, lineage } = data;
  const section = (title, part, draw) => part && [html("h3", {}, title), part.refusal ? quiet(part.refusal, "p") : draw(part)];
  const amount = (count) => (count == null ? "–" : number(count));
  return [
    panelTitle(object.name, quiet(object.kind)),
    quiet(object.coordinate, "p"),
    object.comment && html("p", { class: "description" }, object.comment),
    about && html(
      "div",
      { class: "facts" },
      fact("Rows", amount(about.rows)),
      fact("Files", amount(about.files)),
      fact("Status", about.status),
      fact("Written", about.committed_at ? moment(about.committed_at) : "–"),
    ),
    section("Columns", about?.columns.length && about.columns, (columns) => grid("columns", ["Name", "Type"], columns.map((each) => [each.name, each.type]))),
    section("First rows", rows, rowsGrid),
    section("History", history, snapshotsGrid),
    section("Lineage", lineage, lineageChips),
    !source.live && quiet(`A report holds no ${about ? "rows or lineage of a table" : "more about it"}. Use strata serve for that.`, "p"),
  ];
}

function rowsGrid({ columns, rows }) {
  return rows.length ? grid("rows", columns.map((each) => each.name), rows.map((row) => row.map(valueCell))) : quiet("It has none.", "p");
}

function snapshotsGrid(snapshots) {
  const shown = snapshots.toReversed().slice(0, panel.unfolded.has("snapshots") ? Infinity : SNAPSHOTS_SHOWN);
  const line = (each) => [moment(each.committed_at), each.action + (each.undone ? ", undone" : ""), number(each.added_rows), number(each.removed_rows)];
  return [grid("snapshots", ["When", "What", "Rows added", "Removed"], shown.map(line)), unfolding("snapshots", snapshots.length - shown.length)];
}

// The node 0 is the object itself, and an edge leads from an input to its reader.
function lineageChips({ nodes, edges }) {
  const linked = new Map(nodes.map((node) => [node.id, { ...node, parents: [], children: [] }]));
  for (const [from, to] of edges.map((edge) => [linked.get(edge.from), linked.get(edge.to)])) {
    from.children.push(to);
    to.parents.push(from);
  }
  const chip = (side) => (node) => {
    if (node.kind === "hidden") return html("span", { class: "chip quiet" }, "something that you may not see");
    const object = objectNamed(node.table ?? node.name);
    const click = object ? () => openPanel("table", object.coordinate) : view.byName.has(node.name) && (() => choose(node.name));
    return click ? html("button", { "data-key": `${side} ${node.id}`, click }, node.name) : html("span", { class: "chip" }, node.name);
  };
  return Object.entries({ parents: "Made from", children: "Feeds" }).map(([side, title]) => {
    const found = reach(linked.get(0), side).map(chip(side));
    return html("div", { class: `chips ${side}` }, html("span", {}, title), found.length ? found : quiet("nothing"));
  });
}
