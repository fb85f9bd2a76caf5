// Places nodes in layers, left to right, each after all that it reads.

const BOX = { width: 168, height: 34, across: 216, down: 46 };
// Above this many nodes, tall layers fold into several columns, and edges get no lanes of their own.
const CROWD = 120;
// So they do where this many read one node, or are read by one.
const WIDEST_FAN = 12;

// `nodes` come parents first. Gives a spot for each, the spots that each edge passes, and the size of it all.
function layOut(nodes, aspect) {
  const spots = new Map(nodes.map((node) => [node, { layer: 0, before: [], after: [] }]));
  const among = (others) => others.filter((other) => spots.has(other)).map((other) => spots.get(other));
  for (const [node, spot] of spots) spot.layer = among(node.parents).reduce((most, p) => Math.max(most, p.layer + 1), 0);
  for (const [node, spot] of spots) {
    const readers = among(node.children);
    if (!spot.layer && readers.length) spot.layer = readers.reduce((least, r) => Math.min(least, r.layer), Infinity) - 1;
  }
  const crowded = nodes.length > CROWD || nodes.some((node) => Math.max(among(node.parents).length, among(node.children).length) > WIDEST_FAN);
  const layers = [];
  const add = (spot) => (spot.y = (layers[spot.layer] ??= []).push(spot) - 1, spot);
  spots.forEach(add);
  const edges = [];
  for (const [node, end] of spots) {
    for (const parent of node.parents.filter((each) => spots.has(each))) {
      const path = [spots.get(parent)];
      while (!crowded && path.at(-1).layer + 1 < end.layer) {
        path.push(add({ layer: path.at(-1).layer + 1, before: [], after: [], lane: true }));
      }
      path.push(end);
      path.slice(1).forEach((spot, at) => (spot.before.push(path[at]), path[at].after.push(spot)));
      edges.push({ from: parent, to: node, path });
    }
  }
  const filled = layers.filter(Boolean);
  untangle(filled);
  return { spots, edges, crowded, ...(crowded ? fold(filled, nodes.length, aspect) : stack(filled)) };
}

// Sorts each layer by the mean place of its neighbours, to and fro.
function untangle(layers) {
  const rank = (layer) => layer.forEach((spot, at) => (spot.y = (at + 0.5) / layer.length));
  layers.forEach(rank);
  for (const side of ["before", "after", "before", "after", "before"]) {
    for (const layer of side === "before" ? layers : [...layers].reverse()) {
      for (const spot of layer) {
        if (spot[side].length) spot.y = spot[side].reduce((sum, other) => sum + other.y, 0) / spot[side].length;
      }
      rank(layer.sort((a, b) => a.y - b.y));
    }
  }
}

function stack(layers) {
  const room = (spot) => (spot.lane ? 14 : BOX.down + 8);
  const heights = layers.map((layer) => layer.reduce((sum, spot) => sum + room(spot), 0));
  const height = Math.max(1, ...heights);
  layers.forEach((layer, at) => {
    let top = (height - heights[at]) / 2;
    for (const spot of layer) {
      Object.assign(spot, { x: at * BOX.across, y: top + room(spot) / 2 });
      top += room(spot);
    }
  });
  return { width: Math.max(0, layers.length - 1) * BOX.across + BOX.width, height };
}

function fold(layers, count, aspect) {
  const rows = Math.ceil(Math.sqrt((count * BOX.across) / (BOX.down * aspect)));
  // A very deep graph would be a thin line, so its layers run on in the same columns.
  const blocks = layers.length > (2 * count) / rows ? [layers.flat()] : layers;
  const step = BOX.width + 16;
  let [left, height] = [0, 1];
  for (const block of blocks) {
    const columns = Math.ceil(block.length / rows);
    const tall = Math.ceil(block.length / columns);
    block.forEach((spot, at) => {
      Object.assign(spot, { x: left + Math.floor(at / tall) * step, y: ((at % tall) + 0.5) * BOX.down });
    });
    left += columns * step + 90;
    height = Math.max(height, tall * BOX.down);
  }
  for (const block of blocks) {
    const above = (height - Math.max(...block.map((spot) => spot.y)) - BOX.down / 2) / 2;
    for (const spot of block) spot.y += above;
  }
  return { width: left - 106, height };
}
