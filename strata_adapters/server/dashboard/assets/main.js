// Signs in, asks for the data again and again, and keeps the clock.

const POLL_MS = 5000;
const session = { timer: null, round: 0, failure: null, text: null, wanted: null };

function show(overview) {
  const text = JSON.stringify(overview);
  if (text === session.text) return;
  session.text = text;
  const nodes = overview.nodes.map((node, place) => ({ ...node, place, children: [] }));
  for (const node of nodes) {
    node.parents = node.reads.map((place) => nodes[place]);
    node.parents.forEach((parent) => parent.children.push(node));
    node.words = [node.name, node.description, node.state, node.reasons && whyOf(node)].join("\n").toLowerCase();
  }
  const models = nodes.filter((node) => node.state !== "source").sort(worstFirst);
  models.forEach((model, rank) => (model.rank = rank));
  Object.assign(view, { overview, nodes, models, byName: new Map(models.map((model) => [model.name, model])) });
  if (!view.byName.has(view.chosen)) view.chosen = null;
  byId("board").hidden = false;
  byId("show-catalog").hidden = !overview.has_catalog;
  drawSummary();
  drawDetails();
  drawTable();
  drawGraph();
  if (session.wanted) choose(session.wanted);
  else loadDetails();
  session.wanted = null;
}

async function refresh() {
  clearTimeout(session.timer);
  const round = ++session.round;
  const found = await source.overview().catch((error) => error);
  if (round !== session.round) return;
  const failed = found instanceof Error;
  if (failed && [401, 403].includes(found.status)) return signOut(found.message);
  if (source.live) session.timer = setTimeout(refresh, POLL_MS);
  session.failure = failed ? `${found.message} ${view.overview ? "This is the last data; trying" : "Trying"} again.` : null;
  if (!failed) show(found);
  tick();
}

function tick() {
  const { overview } = view;
  const warning = [session.failure, ...(overview?.notes ?? []), overview && source.oldness()].filter(Boolean).join(" ");
  byId("banner").hidden = !warning;
  setText(byId("banner"), warning);
  setText(byId("checked"), overview ? source.checked() : byId("sign-in").hidden ? "Checking the models…" : "");
  if (overview) for (const element of document.querySelectorAll("[data-ticks]")) element.tick();
}

function signIn(token) {
  // Anything else could not go in a header.
  if (!/^[!-~]+$/.test(token)) return signOut("That is not a token.");
  source.token = token;
  stored("sessionStorage", "strata-token", token);
  byId("sign-in").hidden = true;
  byId("sign-out").hidden = false;
  refresh();
}

function signOut(why) {
  clearTimeout(session.timer);
  source.token = stored("sessionStorage", "strata-token", null);
  Object.assign(session, { round: session.round + 1, failure: null, text: null });
  Object.assign(view, { overview: null, nodes: [], models: [], byName: new Map(), chosen: null });
  panel.name = null;
  table.rows = [];
  for (const id of ["headline", "counts", "attention", "scene", "rows", "catalog", "details"]) refill(byId(id));
  showTab("models");
  byId("board").hidden = byId("sign-out").hidden = true;
  byId("sign-in").hidden = false;
  document.title = byId("project").textContent = "Strata";
  setText(byId("refusal"), why);
  byId("token").focus();
  tick();
}

// Takes a token out of the address, so that it is neither shown nor bookmarked.
function readAddress() {
  const given = new URLSearchParams(location.hash.slice(1));
  const token = given.get("token");
  given.delete("token");
  if (token !== null) history.replaceState(null, "", `#${given}`);
  if (view.overview) choose(given.get("model"));
  else session.wanted = given.get("model");
  return source.live ? token : null;
}

function setTheme(theme) {
  if (theme) document.documentElement.dataset.theme = theme;
}

function start() {
  wireGraph();
  wireTable();
  setTheme(stored("localStorage", "strata-theme"));
  byId("theme").onclick = () => {
    const system = matchMedia("(prefers-color-scheme: dark)").matches ? "dark" : "light";
    const theme = (document.documentElement.dataset.theme ?? system) === "dark" ? "light" : "dark";
    stored("localStorage", "strata-theme", theme);
    setTheme(theme);
  };
  for (const tab of ["models", "catalog"]) byId(`show-${tab}`).onclick = () => showTab(tab);
  byId("sign-out").onclick = () => signOut("");
  byId("sign-in").onsubmit = (event) => {
    event.preventDefault();
    signIn(byId("token").value.trim());
    byId("token").value = "";
  };
  addEventListener("keydown", (event) => {
    if (event.key === "Escape" && view.chosen) choose(null);
    else if (event.key === "/" && event.target.tagName !== "INPUT") (byId("search").focus(), byId("search").select());
    else return;
    event.preventDefault();
  });
  addEventListener("hashchange", () => {
    const token = readAddress();
    if (token) signIn(token);
  });
  const token = readAddress() ?? source.token;
  if (!source.live) refresh();
  else if (token) signIn(token);
  else signOut("");
  tick();
  setInterval(tick, 1000);
}

start();
