// Signs in, asks for the data again and again, and keeps the clock.

const POLL_MS = 5000;
// A check may take long, so the page goes on waiting, but says so.
const SLOW_MS = 4000;
const session = { timer: null, round: 0, failure: null, text: null, askedAt: null };

// Returns whether anything differs from what was on show.
function show(overview) {
  const text = JSON.stringify(overview);
  if (text === session.text) return false;
  session.text = text;
  const nodes = overview.nodes.map((node, place) => ({ ...node, place, children: [] }));
  for (const node of nodes) {
    node.parents = node.reads.map((place) => nodes[place]);
    node.parents.forEach((parent) => parent.children.push(node));
    node.words = [node.name, node.description, node.state, node.kind, node.reasons && whyOf(node)].join("\n").toLowerCase();
  }
  const models = nodes.filter((node) => node.state !== "source").sort(worstFirst);
  models.forEach((model, rank) => (model.rank = rank));
  Object.assign(view, { overview, nodes, models, byName: new Map(models.map((model) => [model.name, model])) });
  byId("board").hidden = false;
  byId("check").hidden = !source.live;
  drawSummary();
  offerTabs();
  drawPanel();
  drawTable();
  drawGraph();
  return true;
}

// With `anew`, the server checks the models first.
async function refresh(anew = false) {
  clearTimeout(session.timer);
  const round = ++session.round;
  session.askedAt ??= performance.now();
  byId("check").disabled = anew;
  const found = await source.overview(anew).catch((error) => error);
  if (round !== session.round) return;
  session.askedAt = null;
  byId("check").disabled = false;
  const failed = found instanceof Error;
  if (failed && [401, 403].includes(found.status)) return signOut(found.message);
  if (source.live) session.timer = setTimeout(refresh, POLL_MS);
  session.failure = failed ? `${found.message} ${view.overview ? "This is the last data; trying" : "Trying"} again.` : null;
  if (!failed) {
    const first = !view.overview;
    const changed = show(found) || anew;
    if (first) followAddress();
    else if (changed || panel.failure?.passing || panel.kind === "table") loadPanel();
    loadTab(changed);
  }
  tick();
}

function tick() {
  const { overview } = view;
  const waited = performance.now() - (session.askedAt ?? Infinity);
  const slow = source.live && waited > SLOW_MS && `The server has not answered for ${span(waited / 1000)}.`;
  const warning = [session.failure ?? slow, ...(overview?.notes ?? []), overview && source.oldness()].filter(Boolean).join(" ");
  byId("banner").hidden = !warning;
  setText(byId("banner"), warning);
  setText(byId("checked"), overview ? source.checked() : byId("sign-in").hidden ? "Checking the models…" : "");
  if (overview) for (const element of document.querySelectorAll("[data-ticks]")) element.tick();
}

// Leaves nothing of one principal's for the next to find.
function forget() {
  clearTimeout(session.timer);
  Object.assign(session, { round: session.round + 1, failure: null, text: null, askedAt: null });
  Object.assign(view, { overview: null, nodes: [], models: [], byName: new Map(), chosen: null, state: null });
  panel = newPanel(null, null);
  table.rows = [];
  forgetTabs();
  for (const id of ["headline", "counts", "attention", "scene", "graph-note", "rows", "details"]) refill(byId(id));
  byId("board").hidden = byId("check").hidden = true;
  document.title = byId("project").textContent = "Strata";
}

function signIn(token) {
  // Anything else could not go in a header.
  if (!/^[!-~]+$/.test(token)) return signOut("That is not a token.");
  forget();
  source.token = token;
  stored("sessionStorage", "strata-token", token);
  byId("sign-in").hidden = true;
  byId("sign-out").hidden = false;
  refresh();
}

function signOut(why) {
  forget();
  source.token = stored("sessionStorage", "strata-token", null);
  byId("sign-out").hidden = true;
  byId("sign-in").hidden = false;
  setText(byId("refusal"), why);
  byId("token").focus();
  tick();
}

// Takes a token out of the address, so that it is neither shown nor bookmarked.
function takeToken() {
  const given = new URLSearchParams(location.hash.slice(1));
  const token = given.get("token");
  given.delete("token");
  if (token !== null) history.replaceState(null, "", `#${given}`);
  return source.live ? token : null;
}

function setTheme(theme) {
  if (theme) document.documentElement.dataset.theme = theme;
}

function start() {
  wireGraph();
  wireTable();
  wireTabs();
  history.scrollRestoration = "manual";
  setTheme(stored("localStorage", "strata-theme"));
  byId("theme").onclick = () => {
    const system = matchMedia("(prefers-color-scheme: dark)").matches ? "dark" : "light";
    const theme = (document.documentElement.dataset.theme ?? system) === "dark" ? "light" : "dark";
    stored("localStorage", "strata-theme", theme);
    setTheme(theme);
  };
  byId("check").onclick = () => refresh(true);
  byId("sign-out").onclick = () => (history.replaceState(null, "", "#"), signOut(""));
  byId("sign-in").onsubmit = (event) => {
    event.preventDefault();
    signIn(byId("token").value.trim());
    byId("token").value = "";
  };
  addEventListener("keydown", (event) => {
    if (event.key === "Escape" && panel.kind) openPanel(null, null);
    else if (event.key === "/" && event.target.tagName !== "INPUT") (byId("search").focus(), byId("search").select());
    else return;
    event.preventDefault();
  });
  addEventListener("hashchange", () => {
    const token = takeToken();
    if (token) signIn(token);
    else if (view.overview) followAddress();
  });
  const token = takeToken() ?? source.token;
  if (!source.live) refresh();
  else if (token) signIn(token);
  else signOut("");
  tick();
  setInterval(tick, 1000);
}

start();
