// The list of environments, and how one differs from production.

const CAUSES = {
  edit: "an edit",
  production_stale: "production has yet to catch up with its inputs",
  environment_stale: "the environment has yet to catch up with its inputs",
  volatile: "SQL that may give other rows each time",
};

const soughtEnvironments = () => (listings.environments.items ?? []).filter((each) => each.name.includes(view.search));

function drawEnvironments() {
  const label = (each) => [html("b", {}, each.name), quiet(`${each.schema} · ${counted(each.tables, "table")}, ${counted(each.views, "view")}`)];
  const entries = soughtEnvironments().map((each) => listedEntry("env", each.name, label(each)));
  fillListing("environments", entries, counted(entries.length, "environment"), "There are none. strata run --env NAME makes one.");
}

function openBestEnvironment() {
  const found = soughtEnvironments();
  if (found.length) openPanel("env", (found.find((each) => each.name === view.search) ?? found[0]).name);
}

// A diff reads whole tables, so it is made once, and again only when the reader asks.
async function loadDiff(name, before) {
  if (!view.overview.has_environments) return null;
  return before ?? { ...(await source.diff(name)), at: Date.now() };
}

function diffPanel(name, diff, failure) {
  if (!view.overview.has_environments) return unknownPanel(name, "environment");
  const title = panelTitle(name, quiet("environment"));
  const click = () => (Object.assign(panel, { data: null, failure: null }), drawPanel(), loadPanel());
  const again = html("button", { "data-key": "again", click }, "Compare again");
  if (!diff) return [title, failure ? [html("p", { role: "alert" }, failure), again] : quiet("Comparing with production…", "p")];
  const count = diff.models.length;
  return [
    title,
    html("p", { class: "verdict" }, `${counted(count, "model")} ${count === 1 ? "differs" : "differ"} from production, and ${number(diff.equal)} did not change.`),
    html("div", { class: "chips" }, quiet(`Compared at ${moment(diff.at)}`), again),
    diff.models.map(modelDiff),
    diff.warnings.length && warningsOf(diff),
  ];
}

// They are usual, since the server seldom has the branch from which the environment was built.
function warningsOf({ warnings }) {
  const why = "The server compares the models in its own copy of the project. The environment may come from another branch.";
  const summary = html("summary", {}, counted(warnings.length, "warning"));
  return html("details", {}, summary, html("p", {}, why), warnings.map((warning) => quiet(warning, "p")));
}

function modelDiff(model) {
  const title = html("h4", {}, model.name);
  if (model.error) return [title, errorBlock(model.error)];
  const columns = [
    ...model.columns.added.map((name) => [name, "added"]),
    ...model.columns.removed.map((name) => [name, "removed"]),
    ...Object.entries(model.column_types).map(([name, [from, to]]) => [name, `${from} → ${to}`]),
    ...Object.entries(model.changed_columns).map(([name, count]) => [name, `differs in ${counted(count, "row")}`]),
  ];
  const readers = new Map(Object.entries(model.read_by));
  const paired = model.key?.length ? `, paired by ${model.key.join(", ")}` : "";
  return [
    title,
    html("p", { class: "counts" }, `${counted(model.added, "row")} added, ${number(model.removed)} removed, ${number(model.changed)} changed${paired}.`),
    model.causes.length && quiet(`Cause: ${model.causes.map((cause) => CAUSES[cause]).join("; ")}.`, "p"),
    model.notes.map((note) => quiet(note, "p")),
    columns.length && grid("columns", ["Column", "Change", "Read by"], columns.map((cells) => [...cells, readers.get(cells[0])?.join(", ")])),
    model.sample.length && sampleGrid(model.sample),
  ];
}

function sampleGrid(sample) {
  const names = Object.keys(sample[0].after ?? sample[0].before);
  const cell = ({ before, after }, name) =>
    before && after && before[name] !== after[name]
      ? [html("del", {}, valueCell(before[name])), " → ", html("ins", {}, valueCell(after[name]))]
      : valueCell((after ?? before)[name]);
  return grid("sample", ["Sample", ...names], sample.map((row) => [quiet(row.change), ...names.map((name) => cell(row, name))]));
}
