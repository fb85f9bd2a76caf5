// The panel of the chosen model.

const MOST_LINKS = 40;
const panel = { name: null, details: null, failure: null, opener: null };

function choose(name) {
  const [before, focused] = [view.chosen, document.activeElement];
  if (!before) panel.opener = { element: focused, key: focused.dataset?.key };
  view.chosen = view.byName.has(name) ? name : null;
  if (!before && view.nodes.length > SMALL_GRAPH) graph.near = true;
  const place = view.chosen ? `#${new URLSearchParams({ model: view.chosen })}` : "#";
  history.replaceState(null, "", place);
  drawDetails();
  drawGraph();
  drawRows();
  loadDetails();
  if (view.chosen) {
    byId("details").scrollTop = 0;
    byId("details").focus();
  } else if (!(panel.opener.key && focusOn(byId("board"), panel.opener.key))) panel.opener.element.focus();
}

async function loadDetails() {
  const name = view.chosen;
  if (!name) return;
  const found = await source.details(name).then(
    (details) => ({ details, failure: null }),
    (error) => ({ details: panel.name === name ? panel.details : null, failure: error.message }),
  );
  if (name !== view.chosen) return;
  const same = panel.name === name && JSON.stringify(found) === JSON.stringify({ details: panel.details, failure: panel.failure });
  Object.assign(panel, { name }, found);
  if (!same) drawDetails();
}

function drawDetails() {
  const model = view.byName.get(view.chosen);
  byId("details").hidden = !model;
  byId("board").classList.toggle("open", Boolean(model));
  if (!model) return refill(byId("details"));
  const { details, failure } = panel.name === model.name ? panel : {};
  const close = html("button", { "data-key": "close", click: () => choose(null) }, "Close (Esc)");
  const fact = (title, value) => html("div", {}, quiet(title), value);
  const reasons = [...model.reasons.map(reasonText), ...model.notes];
  refill(
    byId("details"),
    html("div", { class: "title" }, html("h2", {}, model.name), badge(model.state), close),
    model.description && html("p", { class: "description" }, model.description),
    html(
      "div",
      { class: "facts" },
      fact("Age", ticking(() => span(ageOf(model)), "b")),
      fact("Threshold", html("b", {}, span(model.threshold_seconds))),
      fact("Within threshold", html("b", {}, share(model.within_threshold))),
      fact("Built", html("b", {}, model.built_at ? moment(model.built_at) : "never")),
    ),
    (model.error || reasons.length) && html("h3", {}, "Why"),
    model.error && errorBlock(model.error),
    reasons.map((reason) => html("p", {}, reason)),
    details ? [historySection(details), grainSection(details), partitionSection(details)] : quiet(failure ?? "Loading…", "p"),
    html("h3", {}, "Lineage"),
    links("Reads", model, "parents"),
    model.hidden_inputs && quiet("It also reads something that you may not see.", "p"),
    links("Feeds", model, "children"),
    details && html("h3", {}, "SQL"),
    details && (details.sql ? html("pre", { class: "sql" }, details.sql) : quiet("An input is hidden from you.", "p")),
  );
}

function historySection(details) {
  const line = (run) => {
    const keys = run.keys ? [run.keys.columns.length ? counted(run.keys.count, "key") : "its totals"] : [];
    const why = causeOf(run.error) ?? [...keys, ...run.reasons.map(reasonText)].join("; ");
    const cells = [quiet(moment(run.at)), html("span", {}, run.action), html("span", {}, took(run.seconds))];
    return html("div", { class: "run" }, cells, html("span", { class: "cut quiet", title: why }, why));
  };
  const drawn = details.runs.length || details.spans.length ? historyPlot(details) : quiet("Nothing is recorded.", "p");
  return [html("h3", {}, "History"), drawn, ...details.runs.slice(-3).reverse().map(line)];
}

function grainSection({ grain }) {
  if (!grain) return [];
  const none = grain.why ? `None: ${grain.why}.` : "None.";
  const told = grain.columns ? grain.columns.join(", ") || "One total" : none;
  return [html("h3", {}, "Grain"), html("p", { class: "grain" }, told)];
}

function partitionSection({ keys, partitions, partitions_note: note }) {
  if (!keys.length) return [];
  const title = html("h3", {}, "Partitions");
  if (!partitions) return [title, quiet(note ?? "None are recorded.", "p")];
  const chip = ([label, rows, rebuilt]) =>
    html("span", { class: rebuilt ? "chip rebuilt" : "chip" }, rebuilt && "● ", label, quiet(` ${counted(rows, "row")}`));
  const { count, rebuilt, calendar, list, unlisted } = partitions;
  const marks = count && !calendar.length && !list.length ? "They are too many to list." : `● marks the ${number(rebuilt)} last rebuilt.`;
  const legend = `${number(count)} by ${keys.join(", ")}. ${marks}`;
  return [
    title,
    quiet(legend + (calendar.length ? " A stronger colour is more rows." : ""), "p"),
    ...calendars(partitions),
    list.length && html("div", { class: "chips" }, list.map(chip), unlisted && quiet(`and ${number(unlisted)} more`)),
  ];
}

function links(title, model, side) {
  const link = (node) => {
    const label = [html("span", { class: `state ${node.state}`, title: node.state }, `${SIGNS[node.state]} `), node.name];
    if (node.state === "source") return html("span", { class: "chip" }, label);
    return html("button", { "data-key": `${side} ${node.name}`, click: () => choose(node.name) }, label);
  };
  const shown = model[side].toSorted((a, b) => (a.rank ?? Infinity) - (b.rank ?? Infinity) || 0).slice(0, MOST_LINKS);
  const more = reach(model, side).length - shown.length;
  const rest = shown.length ? more && quiet(`and ${number(more)} more beyond`) : quiet("nothing");
  return html("div", { class: `chips ${side}` }, html("span", {}, title), shown.map(link), rest);
}

// The words wrap. The line of source and its caret do not, or the caret would point elsewhere.
function errorBlock(error) {
  const parts = error.split(/^( +\d+ \| .*\n +\| +\^)$\n?/m);
  return html("pre", { class: "failed" }, parts.map((part, at) => (at % 2 ? html("code", {}, part) : part)));
}
