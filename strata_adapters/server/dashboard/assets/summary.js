// What is read from across the room: the headline, the counts, and the models that need attention.

const MOST_TROUBLES = 50;

// A cause comes before the models that are blocked or stale only because of it.
function worstFirst(a, b) {
  const echoes = (model) => model.reasons.length > 0 && model.reasons.every((each) => each.code === "upstream_stale");
  const follows = (model) => model.state === "blocked" || (model.state === "stale" && echoes(model));
  const rank = (model) => (follows(model) ? TROUBLES.length - 0.5 : STATES.indexOf(model.state));
  const used = (model) => (model.threshold_seconds == null ? 0 : model.age_seconds / Math.max(1, model.threshold_seconds));
  return rank(a) - rank(b) || used(b) - used(a) || a.place - b.place;
}

function drawSummary() {
  const { models } = view;
  const troubled = models.filter((model) => TROUBLES.includes(model.state));
  const all = counted(models.length, "model");
  const verb = troubled.length === 1 ? "needs" : "need";
  const calm = models.length ? `${all}, all in order` : "No models to show";
  setText(byId("project"), view.overview.project);
  setText(byId("headline"), troubled.length ? `${number(troubled.length)} of ${all} ${verb} attention` : calm);
  byId("headline").className = troubled[0]?.state ?? (models.length ? "fresh" : "source");
  document.title = `${troubled.length ? `(${troubled.length}) ` : ""}${view.overview.project} · Strata`;
  refill(byId("counts"), STATES.map(countTile));
  const more = troubled.length - MOST_TROUBLES;
  refill(
    byId("attention"),
    troubled.slice(0, MOST_TROUBLES).map(troubleCard),
    more > 0 && quiet(`The table has ${number(more)} more.`, "p"),
    models.length && !troubled.length && html("div", { class: "calm fresh" }, html("b", {}, SIGNS.fresh), "Nothing does."),
  );
}

function countTile(state) {
  const count = view.models.filter((model) => model.state === state).length;
  const click = () => {
    view.state = view.state === state ? null : state;
    drawSummary();
    showTab("models");
    filterChanged();
  };
  const attributes = { class: count ? state : "none", "data-key": state, "aria-pressed": view.state === state, click };
  const label = badge(state);
  label.classList.toggle(state, count > 0);
  return html("button", attributes, html("b", {}, number(count)), label);
}

function troubleCard(model) {
  const allowed = model.threshold_seconds == null ? "" : ` / ${span(model.threshold_seconds)}`;
  const below = reach(model, "children").length;
  return html(
    "button",
    { class: `trouble ${model.state}`, "data-key": model.name, click: () => choose(model.name) },
    badge(model.state),
    html("span", { class: "cut" }, html("b", {}, model.name), below && quiet(` feeds ${number(below)}`)),
    ticking(() => (model.age_seconds == null ? "" : span(ageOf(model)) + allowed)),
    html("span", { class: "why" }, whyOf(model)),
  );
}
