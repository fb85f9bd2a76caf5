// A model's history over time, and the calendar of its partitions.

const PLOT = { width: 520, left: 48 };
const MONTHS = "Jan Feb Mar Apr May Jun Jul Aug Sep Oct Nov Dec".split(" ");
const DAY = 86400e3;

const plot = (kind, label, height, ...marks) =>
  svg("svg", { class: `plot ${kind}`, viewBox: `0 0 ${PLOT.width} ${height}`, role: "img", "aria-label": label }, ...marks);
const caption = (x, y, text, anchor = "start") => svg("text", { x, y, "text-anchor": anchor }, text);

// A fresh model turns stale at the instant that it expires, whenever that was noticed.
function stretches(spans, end) {
  const found = [];
  const add = (state, from, to) => {
    if (found.at(-1)?.state === state) found.at(-1).to = to;
    else if (to > from) found.push({ state, from, to });
  };
  spans.forEach((each, at) => {
    const [from, to] = [Date.parse(each.at), at + 1 < spans.length ? Date.parse(spans[at + 1].at) : end];
    const expiry = each.state === "fresh" && each.expires_at ? Date.parse(each.expires_at) : to;
    const turn = Math.max(from, Math.min(to, expiry));
    add(each.state, from, turn);
    if (turn < to) add("stale", turn, to);
  });
  return found;
}

function historyPlot({ runs, spans }) {
  const instants = [...runs, ...spans].map((each) => Date.parse(each.at));
  const [start, end] = [Math.min(...instants), Math.max(...instants, Date.parse(view.overview.checked_at)) + 1000];
  const x = (instant) => PLOT.left + ((instant - start) / (end - start)) * (PLOT.width - PLOT.left - 6);
  const longest = Math.max(0.01, ...runs.map((run) => run.seconds));
  const bars = runs.map((run) => {
    const [height, failed] = [Math.max(2, (run.seconds / longest) * 56), ["failed", "blocked"].includes(run.action)];
    const left = x(Date.parse(run.at));
    return svg(
      "g",
      { class: failed ? "failed" : "fresh" },
      svg("title", {}, `${moment(run.at)}: ${run.action} in ${took(run.seconds)}`),
      svg("rect", { class: "mark", x: left, y: 70 - height, width: 5, height, rx: 1 }),
      failed && caption(left + 2.5, 67 - height, SIGNS.failed, "middle"),
    );
  });
  const band = stretches(spans, end).map(({ state, from, to }) => {
    const width = Math.max(2, x(to) - x(from));
    return svg(
      "g",
      { class: `span ${state}` },
      svg("title", {}, `${state} from ${moment(from)}, for ${span((to - from) / 1000)}`),
      svg("rect", { class: "mark", x: x(from), y: 76, width, height: 16 }),
      width > 14 && caption(x(from) + 3, 88, width > 70 ? `${SIGNS[state]} ${state}` : SIGNS[state]),
    );
  });
  return plot(
    "history", "Each run's duration, above the model's state over time", 110,
    [14, 70].map((y) => svg("line", { x1: PLOT.left, x2: PLOT.width, y1: y, y2: y })),
    caption(0, 18, took(longest)), caption(0, 70, "0 s"), caption(0, 88, "state"), bars, band,
    caption(PLOT.left, 106, moment(start)), caption(PLOT.width, 106, moment(end), "end"),
  );
}

function calendars({ unit, calendar }) {
  const cells = new Map(calendar.map(([label, rows, rebuilt]) => [label, { rows, rebuilt }]));
  const most = calendar.reduce((largest, [, rows]) => Math.max(largest, rows), 1);
  const cell = (label, x, y, width, height) => {
    const found = cells.get(label);
    const told = found ? counted(found.rows, "row") + (found.rebuilt ? ", last rebuilt" : "") : "no partition";
    const paint = found ? { class: "cell", "fill-opacity": 0.2 + (0.6 * found.rows) / most } : { class: "gap" };
    return [
      svg("rect", { x, y, width, height, rx: 1.5, ...paint }, svg("title", {}, `${label}: ${told}`)),
      found?.rebuilt && svg("circle", { class: "dot", cx: x + width / 2, cy: y + height / 2, r: height / 8 + 1.8 }),
    ];
  };
  const years = [...new Set(calendar.map(([label]) => label.slice(0, 4)))].reverse();
  return years.map((year) => (unit === "month" ? yearOfMonths : yearOfDays)(year, cell));
}

function yearOfMonths(year, cell) {
  const step = (PLOT.width - 36) / 12;
  const months = MONTHS.map((name, at) => [
    caption(36 + at * step, 10, name),
    ...cell(`${year}-${String(at + 1).padStart(2, "0")}`, 36 + at * step, 15, step - 3, 20),
  ]);
  return plot("months", `Partitions by month in ${year}`, 37, caption(0, 29, year), months);
}

function yearOfDays(year, cell) {
  const [first, step, marks] = [new Date(`${year}-01-01T00:00Z`), (PLOT.width - 36) / 54, []];
  let place = (first.getUTCDay() + 6) % 7;
  for (let day = first; day.getUTCFullYear() === Number(year); day = new Date(+day + DAY), place++) {
    const x = 36 + Math.floor(place / 7) * step;
    if (day.getUTCDate() === 1) marks.push(caption(x, 10, MONTHS[day.getUTCMonth()]));
    marks.push(cell(day.toISOString().slice(0, 10), x, 15 + (place % 7) * step, step - 1.5, step - 1.5));
  }
  return plot("days", `Partitions by day in ${year}`, 16 + 7 * step, caption(0, 24, year), marks);
}
