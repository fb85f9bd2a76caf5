// Where the data comes from: the report inside this file, or the server.

const PATIENCE_MS = 60e3;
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
    objects: async (parent) => (parent ?? report).objects,
    secondsSinceCheck: () => 0,
    checked: () => `Report as of ${new Date(report.overview.checked_at).toLocaleString("en-GB", { timeZoneName: "short" })}`,
    oldness() {
      const seconds = (Date.now() - Date.parse(report.overview.checked_at)) / 1000;
      return !report.clock_was_set && seconds > OLD_REPORT_SECONDS && `This report was made ${span(seconds)} ago.`;
    },
  };
}

function serverSource() {
  // Ages go by the server's clock, since that of a screen on a wall is often wrong.
  let skew = 0;
  async function get(path, parameters = {}) {
    const options = { headers: { Authorization: `Bearer ${server.token}` }, signal: AbortSignal.timeout(PATIENCE_MS) };
    const response = await fetch(`v1/${path}?${new URLSearchParams(parameters)}`, options).catch(() => null);
    const body = await response?.json().catch(() => null);
    if (body && response.ok) return body;
    const told = body?.error?.message;
    const failure = new Error(told ? `The server says: ${told}.` : "The server cannot be reached.");
    throw Object.assign(failure, { status: told && response.status });
  }
  const server = {
    live: true,
    token: stored("sessionStorage", "strata-token"),
    async overview() {
      const { now, ...overview } = await get("dashboard");
      skew = Date.parse(now) - Date.now();
      return overview;
    },
    details: (name) => get("dashboard/model", { name }),
    async objects(parent) {
      const [objects, query] = [[], { limit: 1000, ...(parent && { parent: parent.id ?? parent.coordinate }) }];
      do {
        const page = await get("objects", query);
        objects.push(...page.objects);
        query.cursor = page.next;
      } while (query.cursor);
      return objects;
    },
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
