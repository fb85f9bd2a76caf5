// The table of models. Only the rows in sight exist.

// `by` gives what a column sorts by. A `falling` one starts with the largest. `look` is for its width, and when it hides.
const COLUMNS = [
  { title: "State", by: (model) => model.rank, cell: (model) => badge(model.state) },
  { title: "Model", look: "name", by: (model) => model.name.toLowerCase(), cell: (model) => model.name },
  { title: "Kind", look: "short medium", by: (model) => model.kind, cell: (model) => quiet(model.kind) },
  { title: "Age", look: "medium", falling: true, by: (model) => model.age_seconds, cell: (model) => ticking(() => span(ageOf(model))) },
  { title: "Threshold", look: "wide", by: (model) => model.threshold_seconds, cell: (model) => span(model.threshold_seconds) },
  { title: "Age / threshold", look: "long wide", falling: true, by: usedOf, cell: gauge },
  { title: "On time", look: "short wide", by: (model) => model.within_threshold, cell: (model) => share(model.within_threshold) },
  { title: "Last run", look: "short wide", falling: true, by: (model) => model.last_run?.seconds, cell: (model) => took(model.last_run?.seconds) },
  { title: "Replaced", look: "replaced", by: (model) => replacedBy(model.last_run, model), cell: (model) => replacedBy(model.last_run, model) },
  { title: "Saved", look: "saved medium", falling: true, by: (model) => model.last_run?.saved, cell: (model) => savedBy(model.last_run) },
  { title: "Why", look: "why wide", by: (model) => whyOf(model) || null, cell: (model) => quiet(whyOf(model)) },
];
const table = { column: COLUMNS[0], falling: false, rows: [], cursor: 0 };
const rowHeight = () => byId("columns").getBoundingClientRect().height || 30;

function gauge(model) {
  if (usedOf(model) == null) return "–";
  const [fill, figure] = [html("i"), html("span")];
  const tick = () => {
    const used = usedOf(model);
    fill.style.width = `${Math.min(100, used * 50)}%`;
    setText(figure, used < 10 ? `${Math.floor(used * 100)}%` : used < 1000 ? `${Math.floor(used)}×` : ">999×");
  };
  tick();
  const track = html("span", { class: "track" }, fill);
  return Object.assign(html("span", { class: `gauge ${model.state}`, "data-ticks": "" }, track, figure), { tick });
}

function drawTable() {
  const keyed = view.models.filter(matches).map((model) => [table.column.by(model), model]);
  const order = (a, b) => (a < b ? -1 : a > b ? 1 : 0) * (table.falling ? -1 : 1);
  keyed.sort(([a], [b]) => (a == null) - (b == null) || order(a, b));
  table.rows = keyed.map(([, model]) => model);
  table.cursor = Math.max(0, Math.min(table.cursor, keyed.length - 1));
  const all = counted(view.models.length, "model");
  if (view.tab === "models") setText(byId("matches"), keyed.length === view.models.length ? all : `${number(keyed.length)} of ${all}`);
  byId("table").setAttribute("aria-rowcount", keyed.length + 1);
  refill(byId("columns"), COLUMNS.map(columnHead));
  drawRows();
}

function columnHead(column) {
  const click = () => {
    Object.assign(table, { column, falling: table.column === column ? !table.falling : Boolean(column.falling) });
    drawTable();
  };
  const sort = table.column !== column ? null : table.falling ? "descending" : "ascending";
  const attributes = { role: "columnheader", class: column.look, "aria-sort": sort };
  return html("div", attributes, html("button", { "data-key": column.title, click }, column.title));
}

function drawRows() {
  const [frame, height] = [byId("table"), rowHeight()];
  byId("rows").style.height = `${table.rows.length * height}px`;
  const first = Math.max(0, Math.floor(frame.scrollTop / height) - 5);
  const shown = table.rows.slice(first, first + Math.ceil(frame.clientHeight / height) + 10);
  refill(byId("rows"), shown.map((model, at) => tableRow(model, first + at, height)));
  frame.setAttribute("aria-activedescendant", `row-${table.cursor}`);
}

function tableRow(model, at, height) {
  const row = html(
    "div",
    {
      id: `row-${at}`, class: at === table.cursor ? "row cursor" : "row", role: "row", "aria-rowindex": at + 2,
      "aria-selected": model.name === view.chosen, click: () => ((table.cursor = at), choose(model.name)),
    },
    COLUMNS.map((column) => html("div", { role: "gridcell", class: column.look }, column.cell(model))),
  );
  row.style.top = `${at * height}px`;
  return row;
}

function filterChanged() {
  byId("table").scrollTop = table.cursor = 0;
  drawTab();
  dimGraph();
}

function openRow() {
  if (table.rows.length) choose(table.rows[table.cursor].name);
}

function wireTable() {
  const frame = byId("table");
  const move = (by) => () => {
    const height = rowHeight();
    table.cursor = Math.max(0, Math.min(table.rows.length - 1, table.cursor + by));
    const top = table.cursor * height;
    frame.scrollTop = Math.min(top, Math.max(frame.scrollTop, top + 2 * height - frame.clientHeight));
    drawRows();
  };
  onKeys(frame, {
    ArrowDown: move(1), ArrowUp: move(-1), PageDown: move(10), PageUp: move(-10),
    End: move(Infinity), Home: move(-Infinity), Enter: openRow,
  });
  frame.addEventListener("scroll", drawRows);
  new ResizeObserver(() => requestAnimationFrame(drawRows)).observe(frame);
}
