// The panel of the chosen model.

const MOST_LINKS = 40;

function modelPanel(name, details, failure) {
  const model = view.byName.get(name);
  if (!model) return unknownModel(name);
  const reasons = reasonsOf(model);
  return [
    panelTitle(model.name, badge(model.state)),
    model.description && html("p", { class: "description" }, model.description),
    (model.error || reasons.length) && html("h3", {}, "Why"),
    model.error && errorBlock(model.error),
    reasons.map((reason) => html("p", {}, reason)),
    model.blocked_by?.length && html("div", { class: "chips causes" }, model.blocked_by.map((each) => nodeLink(view.byName.get(each), "cause"))),
    html(
      "div",
      { class: "facts" },
      fact("Age", ticking(() => span(ageOf(model)), "b")),
      fact("Threshold", span(model.threshold_seconds)),
      fact("Within threshold", share(model.within_threshold)),
      fact("Built", model.built_at ? moment(model.built_at) : "never"),
    ),
    details ? [html("p", { class: "kept quiet" }, details.kept), historySection(details, model)] : quiet(failure ?? "Loading…", "p"),
    details && [grainSection(details), partitionSection(details)],
    html("h3", {}, "Lineage"),
    links("Reads", model, "parents"),
    model.hidden_inputs && quiet("It also reads something that you may not see.", "p"),
    links("Feeds", model, "children"),
    details && html("h3", {}, model.kind === "python" ? "Python" : "SQL"),
    details && (details.sql ? html("pre", { class: "sql" }, details.sql) : quiet("An input is hidden from you.", "p")),
  ];
}

function unknownModel(name) {
  const like = view.models.filter((model) => model.name.toLowerCase().includes(name.toLowerCase().slice(0, 4))).slice(0, 8);
  const offered = like.length && html("div", { class: "chips" }, "Did you mean", like.map((model) => nodeLink(model, "like")));
  return [unknownPanel(name, "model"), offered];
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

function nodeLink(node, group) {
  const label = [html("span", { class: `state ${node.state}`, title: node.state }, `${SIGNS[node.state]} `), node.name];
  if (node.state === "source") return html("span", { class: "chip" }, label);
  return html("button", { "data-key": `${group} ${node.name}`, click: () => choose(node.name) }, label);
}

function links(title, model, side) {
  const worst = (nodes) => nodes.toSorted((a, b) => (a.rank ?? Infinity) - (b.rank ?? Infinity) || 0);
  const chips = (label, nodes, rest) =>
    html("div", { class: `chips ${side}` }, html("span", {}, label), nodes.map((node) => nodeLink(node, side)), rest);
  const [direct, all] = [worst(model[side]), reach(model, side)];
  if (!direct.length) return chips(title, [], quiet("nothing"));
  const beyond = worst(all.slice(direct.length));
  if (panel.unfolded.has(side)) return [chips(title, direct), beyond.length && chips("and through those", beyond)];
  const shown = direct.slice(0, MOST_LINKS);
  return chips(title, shown, unfolding(side, all.length - shown.length));
}

// The words wrap. The line of source and its caret do not, or the caret would point elsewhere.
function errorBlock(error) {
  const parts = error.split(/^( +\d+ \| .*\n +\| +\^)$\n?/m);
  return html("pre", { class: "failed" }, parts.map((part, at) => (at % 2 ? html("code", {}, part) : part)));
}
