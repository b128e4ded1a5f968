// Fills the page from its data. The user's text only ever goes in through textContent.

const data = JSON.parse(document.getElementById("data").textContent);
const STAGES = ["source", "graph", "prims", "fused", "loops", "llvm", "asm"];
const shown = new Set(["source", "graph", "prims", "fused", "loops"]);
const LEAST_READABLE_ZOOM = 0.7, MOST_LINKS = 8;
let graph, selected = null, zoom = 1;

const byId = (id) => document.getElementById(id);

function element(tag, className, text) {
  const made = document.createElement(tag);
  if (className) made.className = className;
  if (text !== undefined) made.textContent = text;
  return made;
}

// A line of a kernel that several launches share has several sources. A click on it selects the first.
function linkedTo(sources, made) {
  if (sources.length) made.dataset.source = sources.join(" ");
  return made;
}

const placeOf = (source) => data.sources[source].join(":");

function fillSource(code) {
  const used = new Set(data.listings[graph.listing].graph.map(([, source]) => source));
  for (const [file, lines] of data.files) {
    const sources = new Map();
    data.sources.forEach(([name, line], source) => name === file && used.has(source) && sources.set(line, source));
    if (!sources.size) continue;
    code.append(element("div", "file", file));
    const numbers = lines.length ? lines.map((_, index) => index + 1) : [...sources.keys()].sort((a, b) => a - b);
    for (const number of numbers) {
      const line = element("div", "line", lines[number - 1] ?? "(no source text)");
      line.dataset.number = number;
      if (sources.has(number)) linkedTo([sources.get(number)], line).tabIndex = 0;
      code.append(line);
    }
  }
}

function makePane(stage) {
  const listing = data.listings[graph.listing][stage];
  const pane = element("section", "pane"), heading = element("h2", "", stage);
  const scrolls = element("div", "scrolls"), code = element("div", "code");
  pane.id = `pane-${stage}`;
  if (graph.note && STAGES.indexOf(stage) >= STAGES.indexOf("fused")) {
    heading.append(element("small", "", "compiled for this page"));
  }
  if (stage === "source") fillSource(code);
  else if (typeof listing === "string") Object.assign(code, { className: "code plain", textContent: listing });
  else for (const [text, ...sources] of listing) code.append(linkedTo(sources, element("div", "line", text)));
  scrolls.append(code);
  pane.append(heading, scrolls);
  return pane;
}

// A pane is made when it is first shown, since the later stages of a large graph are long.
function showPanes() {
  for (const [order, stage] of STAGES.entries()) {
    const pane = byId(`pane-${stage}`) ?? (shown.has(stage) ? byId("panes").appendChild(makePane(stage)) : null);
    if (!pane) continue;
    pane.hidden = !shown.has(stage);
    pane.style.order = order;
  }
}

function kernelRows(kernel) {
  const rows = element("tbody"), figures = rows.insertRow();
  figures.className = "figures";
  for (const key of ["name", "time", "bytes", "flops", "share"]) figures.append(element("td", "", kernel[key]));
  if (kernel.fraction) figures.lastChild.prepend(Object.assign(element("meter"), { value: kernel.fraction }));
  const lines = figures.insertCell();
  for (const source of kernel.sources.slice(0, MOST_LINKS)) {
    const link = linkedTo([source], element("button", "", data.sources[source][1]));
    lines.append(Object.assign(link, { title: placeOf(source) }));
  }
  if (kernel.sources.length > MOST_LINKS) lines.append(`and ${kernel.sources.length - MOST_LINKS} more`);
  for (const text of [kernel.ops, ...kernel.stores]) {
    const cell = Object.assign(element("td", "", text), { colSpan: figures.cells.length });
    rows.appendChild(element("tr", "details")).append(cell);
  }
  return rows;
}

function setZoom(wanted) {
  const svg = byId("drawing").firstChild, { width, height } = svg.viewBox.baseVal;
  zoom = wanted;
  svg.setAttribute("width", width * zoom);
  svg.setAttribute("height", height * zoom);
}

function fittingZoom() {
  const frame = byId("drawing"), { width, height } = frame.firstChild.viewBox.baseVal;
  return Math.min(1, frame.clientWidth / width, frame.clientHeight / height);
}

function bringIntoView(frame, target) {
  if (!target) return;
  const outer = frame.getBoundingClientRect(), inner = target.getBoundingClientRect();
  if (inner.top < outer.top || inner.bottom > outer.top + frame.clientHeight) {
    frame.scrollTop += inner.top - outer.top - outer.height / 4;
  }
  if (target instanceof SVGElement && (inner.left < outer.left || inner.right > outer.right)) {
    frame.scrollLeft += inner.left - outer.left - outer.width / 2;
  }
}

// Lights up all that came from one source line. The pane that was clicked stays where it is.
function select(source, clicked) {
  selected = source;
  for (const lit of document.querySelectorAll(".lit")) lit.classList.remove("lit");
  byId("selection").textContent = source === null ? "Click a source line, a line of IR or a node." : placeOf(source);
  if (source === null) return;
  for (const match of document.querySelectorAll(`[data-source~="${source}"]`)) match.classList.add("lit");
  document.querySelectorAll("tbody").forEach((rows, number) => {
    rows.classList.toggle("lit", graph.kernels[number].sources.includes(source));
  });
  for (const frame of document.querySelectorAll(".scrolls, #summary")) {
    if (!frame.contains(clicked)) bringIntoView(frame, frame.querySelector(".lit"));
  }
}

function showGraph(number) {
  graph = data.graphs[number];
  const facts = { cache: graph.cache, "not fused with later ops": graph.ends.join("; "), note: graph.note };
  byId("facts").replaceChildren();
  for (const [name, text] of Object.entries(facts)) {
    if (text) byId("facts").append(element("dt", "", name), element("dd", "", text));
  }
  const table = document.querySelector("table");
  table.replaceChildren(table.tHead, ...graph.kernels.map(kernelRows));
  byId("panes").replaceChildren();
  showPanes();
  byId("drawing").replaceChildren(draw(graph.groups));
  setZoom(Math.max(fittingZoom(), LEAST_READABLE_ZOOM));
  bringIntoView(byId("drawing"), document.querySelector(".node"));
  const source = document.querySelector("#pane-source .scrolls");
  if (source) bringIntoView(source, source.querySelector("[data-source]"));
  select(null);
}

function toggleSource(event) {
  const target = event.target.closest("[data-source]");
  if (target) select(target.classList.contains("lit") ? null : parseInt(target.dataset.source), target);
}

document.title = `opweave explain ${data.title}`;
byId("title").textContent = data.title;
for (const [number, { name, opCount, inputs, runs }] of data.graphs.entries()) {
  const types = inputs.slice(0, 3).join(", ") + (inputs.length > 3 ? ", ..." : "");
  byId("graphs").append(new Option(`${name}(${types}), ops: ${opCount}, runs: ${runs}`, number));
}
for (const stage of STAGES) {
  const box = Object.assign(element("input"), { type: "checkbox", id: `show-${stage}`, checked: shown.has(stage) });
  box.addEventListener("change", () => {
    if (box.checked) shown.add(stage);
    else shown.delete(stage);
    showPanes();
    select(selected);
  });
  byId("toggles").appendChild(element("label")).append(box, ` ${stage}`);
}
byId("graphs").addEventListener("change", (event) => showGraph(Number(event.target.value)));
byId("zoom-in").addEventListener("click", () => setZoom(zoom * 1.4));
byId("zoom-out").addEventListener("click", () => setZoom(zoom / 1.4));
byId("zoom-fit").addEventListener("click", () => setZoom(fittingZoom()));
document.addEventListener("click", toggleSource);
document.addEventListener("keydown", (event) => {
  if (event.key === "Escape") select(null);
  else if (event.key === "Enter" && event.target.matches(".line")) toggleSource(event);
});
showGraph(0);
