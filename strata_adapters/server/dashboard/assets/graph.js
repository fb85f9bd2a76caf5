// The graph: whole, or the neighbourhood of the chosen model. It pans and zooms.

const MOST_NEIGHBOURS = 14;
const SMALL_GRAPH = 30;
const graph = { near: false, shape: null, layout: null, boxes: new Map(), x: 0, y: 0, scale: 1, moved: false };
const ruler = document.createElement("canvas").getContext("2d");
ruler.font = `550 13px ${getComputedStyle(document.documentElement).fontFamily}`;

function graphNodes() {
  const centre = view.byName.get(view.chosen);
  if (!graph.near || !centre) return [view.nodes, ""];
  const sides = ["parents", "children"].map((side) => reach(centre, side, 2));
  const shown = [centre, ...sides.flatMap((side) => side.slice(0, MOST_NEIGHBOURS))];
  const left = sides.flat().length + 1 - shown.length;
  const note = `two steps from ${centre.name}${left ? `; ${number(left)} more are not drawn` : ""}`;
  return [shown.sort((a, b) => a.place - b.place), note];
}

function drawGraph() {
  const [nodes, note] = graphNodes();
  const frame = byId("graph").getBoundingClientRect();
  const layout = (graph.layout = layOut(nodes, frame.width / frame.height || 2));
  const hint = layout.crowded ? "inputs on the left; zoom in for names, or choose a model" : "";
  setText(byId("graph-note"), note || hint);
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
  const shape = note ? view.chosen : null;
  if (shape !== graph.shape || !graph.moved) fitGraph();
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

function fitGraph() {
  const [frame, { width, height }] = [byId("graph").getBoundingClientRect(), graph.layout];
  const scale = Math.max(0.005, Math.min(rem() / 10, (frame.width - 32) / width, (frame.height - 24) / height));
  placeGraph((frame.width - width * scale) / 2, (frame.height - height * scale) / 2, scale, false);
}

function zoomGraph(factor, pointer) {
  const frame = byId("graph").getBoundingClientRect();
  const [x, y] = pointer ? [pointer.clientX - frame.x, pointer.clientY - frame.y] : [frame.width / 2, frame.height / 2];
  const by = Math.min(4, Math.max(0.005, graph.scale * factor)) / graph.scale;
  placeGraph(x - (x - graph.x) * by, y - (y - graph.y) * by, graph.scale * by);
}

function wireGraph() {
  const area = byId("graph");
  const pan = (x, y) => placeGraph(graph.x + x, graph.y + y, graph.scale);
  let drag = null;
  area.addEventListener("pointerdown", (event) => {
    if (event.button) return;
    drag = { x: event.clientX, y: event.clientY, model: event.target.closest(".node")?.dataset.model };
    area.setPointerCapture(event.pointerId);
  });
  area.addEventListener("pointermove", ({ clientX: x, clientY: y }) => {
    if (!drag || (drag.model && Math.hypot(x - drag.x, y - drag.y) < 5)) return;
    pan(x - drag.x, y - drag.y);
    drag = { x, y };
  });
  area.addEventListener("pointerup", () => drag?.model && choose(drag.model));
  area.addEventListener("lostpointercapture", () => (drag = null));
  const wheel = (event) => (event.preventDefault(), zoomGraph(Math.exp(-event.deltaY / 400), event));
  area.addEventListener("wheel", wheel, { passive: false });
  const [closer, further] = [() => zoomGraph(1.5), () => zoomGraph(1 / 1.5)];
  onKeys(area, {
    ArrowLeft: () => pan(80, 0), ArrowRight: () => pan(-80, 0), ArrowUp: () => pan(0, 80), ArrowDown: () => pan(0, -80),
    "+": closer, "=": closer, "-": further, 0: fitGraph,
  });
  byId("zoom-in").onclick = closer;
  byId("zoom-out").onclick = further;
  byId("fit").onclick = fitGraph;
  byId("near").onclick = () => ((graph.near = !graph.near), drawGraph());
  new ResizeObserver(() => graph.layout && !graph.moved && fitGraph()).observe(area);
}
