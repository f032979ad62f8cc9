// The row of figures at the top.

import { bar, element, find, update } from "./dom.js";
import { amountOf, count, counted, duration, inOrder, label, portion, whole } from "./format.js";

const MOST_RESOURCES = 3;

export function showSummary({ queues: [root], now }, { nodes, resources }) {
  const states = [
    `${count(nodes.filter((node) => node.heldFor.length).length)} reserved`,
    ...["cordoned", "drained"].flatMap((state) => {
      const number = nodes.filter((node) => node.closed === state).length;
      return number ? `${count(number)} ${state}` : [];
    }),
  ];
  const longest = root.waitingSince ? `longest ${duration(now - root.waitingSince)}` : "all held or paused";
  const waits = `${counted(root.waitingAsks, "ask")}, ${longest}`;
  update(find("#summary"), [
    tile("Nodes", count(nodes.length), states.join(", ")),
    tile("Running applications", count(root.running), counted(root.allocations, "allocation")),
    tile("Waiting applications", count(root.waiting), root.waiting ? waits : "nothing waits"),
    ...inOrder(resources)
      .slice(0, MOST_RESOURCES)
      .map((name) => meter(name, resources.indexOf(name), nodes)),
  ]);
}

function meter(resource, index, nodes) {
  const size = nodes.reduce((sum, node) => sum + node.size[index], 0);
  const used = size - nodes.reduce((sum, node) => sum + node.free[index], 0);
  const figure = [`${size ? Math.floor((100 * used) / size) : 0}%`, bar(size, [["used", used]])];
  const stranded = nodes.reduce((sum, node) => sum + amountOf(node.stranded, resource), 0);
  const note = portion(resource, used, size).join("") + (stranded ? `, ${count(stranded, 3)} stranded` : "");
  return tile(label(resource), figure, note);
}

function tile(title, figure, note) {
  return element(
    "div.card.tile",
    {},
    element("h2.wrap", {}, whole(title)),
    element("div.figure", {}, figure),
    element("p", {}, note),
  );
}
