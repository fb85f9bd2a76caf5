// The graph: whole, or the neighbourhood of the chosen model. It pans and zooms.

const MOST_NEIGHBOURS = 60;
const SMALL_GRAPH = 30;
// The least scale at which names can be read.
const READABLE = 0.75;
const graph = { near: false, all: false, shape: null, layout: null, boxes: new Map(), x: 0, y: 0, scale: 1, moved: false };
const ruler = document.createElement("canvas").getContext("2d");
ruler.font = `550 13px ${getComputedStyle(document.documentElement).fontFamily}`;

function graphNodes() {
  const centre = view.byName.get(view.chosen);
  if (!graph.near || !centre) return [view.nodes, "", 0];
  const sides = ["parents", "children"].map((side) => [reach(centre, side, 2), centre[side].length]);
  const within = ([nodes, direct]) => (graph.all || nodes.length <= MOST_NEIGHBOURS ? nodes : nodes.slice(0, Math.min(direct, MOST_NEIGHBOURS)));
  const shown = [centre, ...sides.flatMap(within)];
  const left = sides.flatMap(([nodes]) => nodes).length + 1 - shown.length;
  return [shown.sort((a, b) => a.place - b.place), `around ${centre.name}`, left];
}

function drawGraph() {
  const [nodes, note, left] = graphNodes();
  const frame = byId("graph").getBoundingClientRect();
  const layout = (graph.layout = layOut(nodes, frame.width / frame.height || 2));
  setText(byId("graph-note"), note || "inputs on the left; drag to see more");
  byId("graph-more").hidden = !left;
  setText(byId("graph-more"), `Draw ${number(left)} more`);
  byId("near").disabled = !view.chosen;
  byId("near").setAttribute("aria-pressed", Boolean(note));
  byId("graph").classList.toggle("crowded", layout.crowded);
  graph.boxes = new Map(nodes.map((node) => [node, nodeBox(node, layout.spots.get(node))]));
  const lit = layout.edges.filter(({ from, to }) => [from, to].includes(view.byName.get(view.chosen)));
  refill(
    byId("scene"),
    svg("path", { class: "edges", d: layout.edges.map(curve).join("") }),
    svg("path", { class: "edges lit", d: lit.map(curve).join("") }),
    [...graph.boxes.values()],
  );
  dimGraph();
  const shape = note ? `${graph.all} ${view.chosen}` : null;
  if (shape !== graph.shape || !graph.moved) frameGraph();
  graph.shape = shape;
}

// Fonts differ from one machine to the next, so a name is measured, and loses its middle until it fits.
function shortened(name, width) {
  const letters = [...name];
  let label = name;
  for (let kept = Math.min(letters.length - 1, 30); kept > 2 && ruler.measureText(label).width > width; kept--) {
    label = `${letters.slice(0, Math.ceil(kept / 2)).join("")}…${letters.slice(-Math.floor(kept / 2)).join("")}`;
  }
  return label;
}

function nodeBox(node, { x, y }) {
  const label = shortened(node.name, BOX.width - 34);
  const isModel = node.state !== "source";
  const kind = `node ${node.state}${isModel && node.name === view.chosen ? " chosen" : ""}`;
  return svg(
    "g",
    { class: kind, transform: `translate(${x} ${y})`, "data-model": isModel ? node.name : null },
    svg("title", {}, `${node.name}: ${node.state}`),
    svg("rect", { y: -BOX.height / 2, width: BOX.width, height: BOX.height, rx: isModel ? 6 : 17 }),
    svg("text", { x: 10, y: 5 }, svg("tspan", { class: "sign" }, SIGNS[node.state]), svg("tspan", { x: 28 }, label)),
  );
}

function curve({ path }) {
  const steps = path.slice(1).map((to, at) => {
    const middle = (path[at].x + BOX.width + to.x) / 2;
    return `C${middle} ${path[at].y} ${middle} ${to.y} ${to.x} ${to.y}${to.lane ? `h${BOX.width}` : ""}`;
  });
  return `M${path[0].x + BOX.width} ${path[0].y}${steps.join("")}`;
}

function dimGraph() {
  const neighbourhood = graph.near && view.chosen;
  for (const [node, box] of graph.boxes) box.classList.toggle("dim", !neighbourhood && !matches(node));
}

function placeGraph(x, y, scale, moved = true) {
  Object.assign(graph, { x, y, scale, moved });
  byId("scene").setAttribute("transform", `translate(${x} ${y}) scale(${scale})`);
  byId("graph").classList.toggle("far", scale < 0.4);
}

function fittingScale() {
  const [frame, { width, height }] = [byId("graph").getBoundingClientRect(), graph.layout];
  return Math.max(0.005, Math.min(rem() / 10, (frame.width - 32) / width, (frame.height - 24) / height));
}

function fitGraph() {
  const [frame, { width, height }, scale] = [byId("graph").getBoundingClientRect(), graph.layout, fittingScale()];
  placeGraph((frame.width - width * scale) / 2, (frame.height - height * scale) / 2, scale);
}

// Until the reader moves it: all of it if names can then be read, and else the part around the chosen or the worst model.
function frameGraph() {
  const [frame, { width, height, spots }] = [byId("graph").getBoundingClientRect(), graph.layout];
  const scale = Math.max(READABLE, fittingScale());
  const spot = spots.get(view.byName.get(view.chosen) ?? view.models[0]) ?? { x: 0, y: 0 };
  const offset = (room, size, at) =>
    size * scale <= room ? (room - size * scale) / 2 : Math.min(12, Math.max(room - size * scale - 12, room / 2 - at * scale));
  placeGraph(offset(frame.width, width, spot.x + BOX.width / 2), offset(frame.height, height, spot.y), scale, false);
}

function zoomGraph(factor, pointer) {
  const frame = byId("graph").getBoundingClientRect();
  const [x, y] = pointer ? [pointer.clientX - frame.x, pointer.clientY - frame.y] : [frame.width / 2, frame.height / 2];
  const by = Math.min(4, Math.max(0.005, graph.scale * factor)) / graph.scale;
  placeGraph(x - (x - graph.x) * by, y - (y - graph.y) * by, graph.scale * by);
}
