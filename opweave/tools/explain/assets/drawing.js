"use strict";
// Draws a graph top to bottom: the nodes of each group in rows, and then the groups themselves in rows.

const NODE = { width: 112, height: 30 };
const GAP = 14, PADDING = 10, HEADING = 22, FAR = 600;

function svgElement(tag, attributes, text) {
  const made = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const [name, value] of Object.entries(attributes)) made.setAttribute(name, value);
  if (text !== undefined) made.textContent = text;
  return made;
}

// Gives each box an x and a y below the boxes that it reads, which come before it. A row that is too wide wraps.
function arrange(boxes, gap) {
  const depths = new Map(), layers = [];
  for (const box of boxes) depths.set(box, box.reads.reduce((depth, read) => Math.max(depth, depths.get(read) + 1), 0));
  // What reads nothing, such as a constant, sits just above its first reader.
  const firstReader = new Map();
  for (const box of boxes) {
    for (const read of box.reads) firstReader.set(read, Math.min(firstReader.get(read) ?? Infinity, depths.get(box)));
  }
  for (const box of boxes) {
    const depth = box.reads.length ? depths.get(box) : (firstReader.get(box) ?? 1) - 1;
    (layers[depth] ??= []).push(box);
  }

  const area = boxes.reduce((sum, box) => sum + (box.width + gap) * (box.height + gap), 0);
  const widest = Math.max(8 * NODE.width, 1.5 * Math.sqrt(area));
  const rows = [];
  layers.forEach((layer) => {
    let row;
    for (const box of layer) {
      if (!row || row.width + gap + box.width > widest) rows.push((row = { boxes: [], width: -gap, height: 0 }));
      box.x = row.width + gap;
      row.width = box.x + box.width;
      row.height = Math.max(row.height, box.height);
      row.boxes.push(box);
    }
  });

  const width = rows.reduce((most, row) => Math.max(most, row.width), 0);
  let y = 0;
  for (const row of rows) {
    for (const box of row.boxes) Object.assign(box, { x: box.x + (width - row.width) / 2, y });
    y += row.height + gap;
  }
  return { width, height: Math.max(y - gap, 0) };
}

function layOut(groups) {
  const nodes = new Map();
  const boxes = groups.map((group) => {
    const box = { group, reads: [] };
    box.members = group.nodes.map((node) => {
      const operands = node.reads.map((id) => nodes.get(id)).filter(Boolean);
      const member = { ...NODE, node, box, operands, reads: operands.filter((operand) => operand.box === box) };
      box.reads.push(...operands.map((operand) => operand.box).filter((other) => other !== box));
      nodes.set(node.id, member);
      return member;
    });
    const inside = arrange(box.members, GAP);
    return Object.assign(box, { width: inside.width + 2 * PADDING, height: inside.height + HEADING + PADDING });
  });
  const size = arrange(boxes, 2 * GAP);
  for (const member of nodes.values()) {
    member.x += member.box.x + PADDING;
    member.y += member.box.y + HEADING;
  }
  return { boxes, members: [...nodes.values()], ...size };
}

function drawGroup({ group, x, y, width, height }, number) {
  const drawn = svgElement("g", { class: group.isKernel ? "group kernel" : "group" });
  drawn.style.setProperty("--hue", (140 + 67 * number) % 360);
  drawn.append(svgElement("rect", { x, y, width, height, rx: 8 }));
  drawn.append(svgElement("text", { x: x + PADDING, y: y + 15 }, group.name));
  return drawn;
}

function drawEdge(from, to) {
  const [x1, y1, x2, y2] = [from.x + from.width / 2, from.y + from.height, to.x + to.width / 2, to.y];
  // A long edge bows to the side, or in a single column it would hide behind the nodes between its ends.
  const adjacent = from.box === to.box ? GAP : PADDING + 2 * GAP + HEADING;
  const bow = y2 - y1 > adjacent && Math.abs(x2 - x1) < NODE.width / 2 ? 0.85 * NODE.width : 0;
  const bend = bow ? 0 : (y2 - y1) / 2;
  const d = `M${x1},${y1}C${x1 + bow},${y1 + bend} ${x2 + bow},${y2 - bend} ${x2},${y2}`;
  const edge = svgElement("path", { d, class: "edge" });
  edge.classList.toggle("through-memory", from.box !== to.box);
  edge.classList.toggle("far", y2 - y1 > FAR);
  return edge;
}

function drawNode({ node, x, y, width, height }) {
  const drawn = svgElement("g", { class: node.stored ? "node stored" : "node", transform: `translate(${x},${y})` });
  if (node.source !== null) drawn.dataset.source = node.source;
  drawn.append(
    svgElement("title", {}, `${node.label} : ${node.type}`),
    svgElement("rect", { width, height, rx: 5 }),
    svgElement("text", { x: width / 2, y: 13 }, node.label),
    svgElement("text", { x: width / 2, y: 25, class: "type" }, node.type),
  );
  return drawn;
}

function draw(groups) {
  const { boxes, members, width, height } = layOut(groups);
  const margin = 2 * GAP;
  const svg = svgElement("svg", { viewBox: `${-margin} ${-GAP} ${width + 2 * margin} ${height + margin}` });
  boxes.forEach((box, number) => svg.append(drawGroup(box, number)));
  for (const member of members) for (const operand of member.operands) svg.append(drawEdge(operand, member));
  for (const member of members) svg.append(drawNode(member));
  return svg;
}
