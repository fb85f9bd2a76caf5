// Where the data comes from: the report inside this file, or the server.

const PATIENCE_MS = 60e3;
const ROWS_SHOWN = 20;
const OLD_REPORT_SECONDS = 3600;

// A browser may refuse storage, and then the page only forgets.
function stored(storage, key, value) {
  try {
    if (value === null) window[storage].removeItem(key);
    else if (value !== undefined) window[storage].setItem(key, value);
    return window[storage].getItem(key);
  } catch {
    return null;
  }
}

// Its ages stand still: it cannot know of any run since it was made.
function reportSource(report) {
  const details = new Map(report.details);
  return {
    live: false,
    overview: async () => report.overview,
    details: async (name) => details.get(name),
    objects: async () => report.objects,
    described: new Map(report.described),
    secondsSinceCheck: () => 0,
    checked: () => `Report as of ${new Date(report.overview.checked_at).toLocaleString("en-GB", { timeZoneName: "short" })}`,
    oldness() {
      const seconds = (Date.now() - Date.parse(report.overview.checked_at)) / 1000;
      return !report.clock_was_set && seconds > OLD_REPORT_SECONDS && `This report was made ${span(seconds)} ago.`;
    },
  };
}

// JavaScript's numbers would round a long id, and drop the zeros of a decimal.
const asWritten = (key, value, context) => (typeof value === "number" ? (context?.source ?? value) : value);

function serverSource() {
  // Ages go by the server's clock, since that of a screen on a wall is often wrong.
  let skew = 0;
  async function ask(path, parameters = {}, sent = null) {
    const headers = { Authorization: `Bearer ${server.token}`, "Content-Type": "application/json" };
    const options = { headers, signal: AbortSignal.timeout(PATIENCE_MS), ...(sent && { method: "POST", body: JSON.stringify(sent) }) };
    const response = await fetch(`v1/${path}?${new URLSearchParams(parameters)}`, options).catch(() => null);
    const body = await response?.text().then((text) => JSON.parse(text, path === "queries" ? asWritten : undefined)).catch(() => null);
    if (body && response.ok) return body;
    const told = body?.error?.message;
    const failure = new Error(told ? `The server says: ${told}.` : "The server cannot be reached.");
    const status = told && response.status;
    throw Object.assign(failure, { status, passing: !status || [429, 503].includes(status) });
  }
  const server = {
    live: true,
    token: stored("sessionStorage", "strata-token"),
    async overview(anew) {
      const { now, ...overview } = await (anew ? ask("dashboard/check", {}, {}) : ask("dashboard"));
      skew = Date.parse(now) - Date.now();
      return overview;
    },
    details: (name) => ask("dashboard/model", { name }),
    objects: async () => (await ask("dashboard/catalog")).objects,
    about: async ({ id }) => (await ask(`objects/${encodeURIComponent(id)}`)).object,
    async history({ id }) {
      const [snapshots, query] = [[], { limit: 1000 }];
      do {
        const page = await ask(`objects/${encodeURIComponent(id)}/history`, query);
        snapshots.push(...page.snapshots);
        query.cursor = page.next;
      } while (query.cursor);
      return snapshots;
    },
    async rows({ path }) {
      const name = path.map((part) => `"${part.replaceAll('"', '""')}"`).join(".");
      const { columns, rows } = await ask("queries", {}, { sql: `select * from ${name} limit ${ROWS_SHOWN}` });
      return { columns, rows };
    },
    lineage: ({ coordinate }) => ask("lineage", { name: coordinate }),
    environments: async () => (await ask("dashboard/environments")).environments,
    diff: (name) => ask("dashboard/diff", { name }),
    secondsSinceCheck: () => Math.max(0, Math.floor((Date.now() + skew - Date.parse(view.overview.checked_at)) / 1000)),
    checked: () => `Checked ${span(server.secondsSinceCheck())} ago`,
    oldness() {
      const old = server.secondsSinceCheck() > 2 * view.overview.check_seconds + 30;
      return old && `This data is old: it is from ${moment(view.overview.checked_at)}.`;
    },
  };
  return server;
}

const embedded = JSON.parse(byId("report").textContent);
const source = embedded ? reportSource(embedded) : serverSource();
