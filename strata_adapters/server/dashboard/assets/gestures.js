// Moving about the graph: by mouse, fingers, keys and buttons.

const TAP_PIXELS = 8;
const panGraph = (x, y) => placeGraph(graph.x + x, graph.y + y, graph.scale);

// The middle of the pointers that are down, and how far apart the first two are.
function grip(pointers) {
  const [a, b = a] = pointers.values();
  return { clientX: (a.x + b.x) / 2, clientY: (a.y + b.y) / 2, spread: Math.hypot(a.x - b.x, a.y - b.y) };
}

function wirePointers(area) {
  const pointers = new Map();
  let tapped = null;
  area.addEventListener("pointerdown", (event) => {
    if (event.button) return;
    pointers.set(event.pointerId, { x: event.clientX, y: event.clientY });
    tapped = pointers.size === 1 ? event.target.closest(".node")?.dataset.model : null;
    area.setPointerCapture(event.pointerId);
  });
  area.addEventListener("pointermove", ({ pointerId, clientX: x, clientY: y }) => {
    const from = pointers.get(pointerId);
    if (!from || (tapped && Math.hypot(x - from.x, y - from.y) < TAP_PIXELS)) return;
    tapped = null;
    const before = grip(pointers);
    const after = grip(pointers.set(pointerId, { x, y }));
    panGraph(after.clientX - before.clientX, after.clientY - before.clientY);
    if (before.spread && after.spread) zoomGraph(after.spread / before.spread, after);
  });
  for (const end of ["pointerup", "pointercancel"]) area.addEventListener(end, (event) => pointers.delete(event.pointerId));
  // Not at pointerup: the page then moves, and a finger's click would land on whatever came under it.
  area.addEventListener("click", () => tapped && choose(tapped));
}

function wireGraph() {
  const area = byId("graph");
  wirePointers(area);
  const wheel = (event) => (event.preventDefault(), zoomGraph(Math.exp(-event.deltaY / 400), event));
  area.addEventListener("wheel", wheel, { passive: false });
  const [closer, further] = [() => zoomGraph(1.5), () => zoomGraph(1 / 1.5)];
  onKeys(area, {
    ArrowLeft: () => panGraph(80, 0), ArrowRight: () => panGraph(-80, 0), ArrowUp: () => panGraph(0, 80), ArrowDown: () => panGraph(0, -80),
    "+": closer, "=": closer, "-": further, 0: fitGraph,
  });
  byId("zoom-in").onclick = closer;
  byId("zoom-out").onclick = further;
  byId("fit").onclick = fitGraph;
  byId("near").onclick = () => ((graph.near = !graph.near), drawGraph());
  byId("graph-more").onclick = () => ((graph.all = true), drawGraph());
  new ResizeObserver(() => view.overview && !graph.moved && frameGraph()).observe(area);
}
