// Nodes: a map with a square for each, and a table.

import { TOP, choose, chosen, keyOf, linkTo } from "./choices.js";
import { action, bar, element, emptyRow, find, onAction, pageOf, printable, update } from "./dom.js";
import { count, counted, inOrder, label, portion, resources as inWords, whole } from "./format.js";

const ROWS = 4;
const MAP_HEIGHT = 210;
const LARGEST_SQUARE = 30;

const canvas = find("#nodes canvas");
const search = find("#node-search");
const select = find("#node-resource");
const byName = new Intl.Collator("en", { numeric: true }).compare;

let resources = [];
let nodes = [];
let grid = { pitch: 1, columns: 1 };
let page = 0;
let revealed = "";

const isChosen = (node) => keyOf(node.id) === chosen("node");

export function showNodes(view) {
  resources = view.resources;
  nodes = view.nodes.sort((a, b) => byName(a.id, b.id));
  update(select, [
    element("option", { value: "" }, "Fullest resource"),
    ...inOrder(resources).map((name) => element("option", { value: name }, label(name))),
  ]);
  render();
}

/** What runs on the chosen node, which is null if it has gone. */
export function showNode(node) {
  const [key, panel] = [chosen("node"), find("#node")];
  panel.hidden = !key;
  const heading = element(
    "header",
    {},
    element("h3.wrap", {}, whole(node?.id ?? key)),
    element("button.link", { ...action("open", key), "aria-label": "Close the node" }, "×"),
  );
  const rest = node ? node.total - node.allocations.length : 0;
  const note = !node
    ? "This node is gone."
    : !node.total
      ? "Nothing runs here."
      : rest && `and ${count(rest)} more`;
  const items = [...(node?.allocations.map(allocation) ?? []), note ? element("li.faint", {}, note) : null];
  const state = element("p.waits.wrap.small", {}, stateOf(nodes.find(isChosen)).join(", "));
  update(panel, key ? [heading, state, ...(node?.devices.map(devices) ?? []), element("ul", {}, items)] : []);
  if (key && key !== revealed) panel.scrollIntoView({ block: "nearest" });
  revealed = key;
}

/** What keeps other work off it. */
function stateOf(node) {
  const reserved = node?.heldFor.length && `reserved for ${node.heldFor.map(whole).join(", ")}`;
  return [node?.closed, reserved].filter(Boolean);
}

function devices({ resource, model, count: all, unused, parts }) {
  const kind = whole(label(model ? `${resource}@${model}` : resource));
  const inPart = parts.map(([name, used]) => `; device ${whole(name)} is ${count(100 * used, 1)}% used`);
  return element("p.devices.wrap.small", {}, `${kind}: ${count(unused)} of ${count(all)} unused`, inPart);
}

function allocation({ name, application, resources, devices: given }) {
  const on = given.length ? ` · device${given.length > 1 ? "s" : ""} ${given.map(whole).join(", ")}` : "";
  const owner = application
    ? element("a", { href: linkTo({ ...TOP, open: keyOf(application) }) }, whole(application))
    : "another scheduler's";
  return element(
    "li.wrap",
    {},
    element("div", {}, whole(name)),
    element("div.faint.small", {}, owner, ` · ${inWords(resources)}${on}`),
  );
}

/** The chosen resource, or the one that the node has least left of. Null if it has none. */
function loadOf(node, chosenIndex = resources.indexOf(select.value)) {
  let fullest = null;
  node.size.forEach((size, index) => {
    if (!size || (chosenIndex >= 0 && index !== chosenIndex)) return;
    const used = size - node.free[index];
    if (!fullest || used / size > fullest.share)
      fullest = { resource: resources[index], size, used, share: used / size };
  });
  return fullest;
}

function describe(load) {
  if (!load) return "none";
  return `${portion(load.resource, load.used, load.size).join("")} ${whole(label(load.resource))}`;
}

function render() {
  const text = search.value.trim().toLowerCase();
  const chosenIndex = resources.indexOf(select.value);
  const all = nodes.map((node) => ({
    node,
    load: loadOf(node, chosenIndex),
    found:
      [node.id, ...node.models].some((name) => name.toLowerCase().includes(text)) ||
      stateOf(node).some((state) => state.split(" ")[0] === text),
  }));
  draw(all);
  const exact = ({ node }) => node.id.toLowerCase() === text;
  const share = ({ load }) => load?.share ?? -1;
  const found = all.filter((each) => each.found).sort((a, b) => exact(b) - exact(a) || share(b) - share(a));
  const rows = pageOf(found, page, ROWS, find("#nodes .pager")).map(row);
  update(
    find("#nodes tbody"),
    rows.length ? rows : [emptyRow(2, nodes.length ? "No node matches." : "No nodes yet.")],
  );
}

function row({ node, load }) {
  const notes = [
    ...node.models.map(whole),
    counted(node.allocations, "allocation"),
    node.foreign && `${count(node.foreign)} of other schedulers`,
    inWords(node.stranded) && `${inWords(node.stranded)} stranded`,
    ...stateOf(node),
  ];
  const opener = { ...action("open", keyOf(node.id)), "aria-expanded": `${isChosen(node)}` };
  return element(
    `tr.${isChosen(node) ? "chosen" : ""}`,
    { data: { key: node.id } },
    element(
      "td",
      {},
      element("button.link.wrap", opener, whole(node.id)),
      element("div.wrap.faint.small", {}, notes.filter(Boolean).join(", ")),
    ),
    element(
      "td.usage",
      {},
      element("div.amounts.wrap", {}, node.unlimited ? "unlimited" : describe(load)),
      bar(load?.size ?? 0, [["used", load?.used ?? 0]]),
    ),
  );
}

function draw(all) {
  const width = canvas.clientWidth;
  if (!width) return;
  let pitch = LARGEST_SQUARE;
  const rowsAt = (each) => Math.ceil(all.length / Math.floor(width / each));
  while (pitch > 2 && rowsAt(pitch) * pitch > MAP_HEIGHT) pitch -= 1;
  const [columns, rows] = [Math.floor(width / pitch), rowsAt(pitch)];
  if (pitch > 8) pitch = width / columns; // large squares can fill the width without looking blurred
  grid = { pitch, columns };
  const height = Math.ceil(rows * pitch);
  canvas.style.height = `${height}px`;
  canvas.width = width * devicePixelRatio;
  canvas.height = height * devicePixelRatio;

  const style = getComputedStyle(canvas);
  const [track, used, held, bad, ink] = ["track", "used", "pending", "bad", "text"].map((name) =>
    style.getPropertyValue(`--${name}`),
  );
  const pen = canvas.getContext("2d");
  pen.scale(devicePixelRatio, devicePixelRatio);
  const side = pitch - Math.min(3, Math.round(pitch / 8));
  all.forEach(({ node, load, found }, index) => {
    const [x, y] = [(index % grid.columns) * pitch, Math.floor(index / grid.columns) * pitch];
    const square = (color, alpha, inset = 0) => {
      pen.fillStyle = color;
      pen.globalAlpha = alpha * (found ? 1 : 0.15);
      pen.beginPath();
      pen.roundRect(x + inset, y + inset, side - 2 * inset, side - 2 * inset, side / 6);
      pen.fill();
    };
    square(track, load ? 1 : 0.35);
    if (node.closed) square(bad, 1);
    else if (load?.share > 0) square(used, 0.15 + 0.85 * Math.min(1, load.share));
    if (node.heldFor.length) square(held, 1, side > 8 ? side / 3.5 : 0);
    if (isChosen(node)) {
      pen.globalAlpha = 1;
      pen.strokeStyle = ink;
      pen.lineWidth = 2;
      pen.strokeRect(x + 1, y + 1, side - 2, side - 2);
    }
  });
}

function nodeAt({ offsetX, offsetY }) {
  const column = Math.floor(offsetX / grid.pitch);
  return column < grid.columns ? nodes[Math.floor(offsetY / grid.pitch) * grid.columns + column] : undefined;
}

const open = (key) => choose({ node: key === chosen("node") ? "" : key });

/** Lists those that are "cordoned", "drained" or "reserved". */
export function findNodes(state) {
  search.value = state;
  restart();
  find("#nodes header").scrollIntoView();
}

function restart() {
  page = 0;
  render();
}

canvas.addEventListener("mousemove", (event) => {
  const node = nodeAt(event);
  canvas.title = node ? printable(`${node.id}: ${describe(loadOf(node))}`) : "";
});
canvas.addEventListener("click", (event) => {
  search.value = "";
  page = 0;
  open(keyOf(nodeAt(event)?.id ?? ""));
});
search.addEventListener("input", restart);
select.addEventListener("change", restart);
addEventListener("resize", render);
matchMedia("(prefers-color-scheme: dark)").addEventListener("change", render);
onAction(find("#nodes"), {
  open,
  page(number) {
    page = Number(number);
    render();
  },
});
