// The row of figures at the top.

import { TOP, choose } from "./choices.js";
import { action, bar, element, find, onAction, update } from "./dom.js";
import { amountOf, count, counted, duration, inOrder, label, portion, whole } from "./format.js";
import { findNodes } from "./nodes.js";

const MOST_RESOURCES = 3;

export function showSummary({ queues: [root], now }, { nodes, resources }) {
  const states = [
    nodesLink("reserved", nodes.filter((node) => node.heldFor.length).length),
    ...["cordoned", "drained"].map((state) => {
      const number = nodes.filter((node) => node.closed === state).length;
      return number > 0 && [", ", nodesLink(state, number)];
    }),
  ];
  const longest = root.waitingSince ? `longest ${duration(now - root.waitingSince)}` : "all held or paused";
  const asks = element("button.link", action("waiting", ""), counted(root.waitingAsks, "ask"));
  const waits = [asks, ", ", element("span", {}, longest)];
  update(find("#summary"), [
    tile("Nodes", count(nodes.length), states),
    tile("Running applications", count(root.running), counted(root.allocations, "allocation")),
    tile("Waiting applications", count(root.waiting), root.waiting ? waits : "nothing waits"),
    ...inOrder(resources)
      .slice(0, MOST_RESOURCES)
      .map((name) => meter(name, resources.indexOf(name), nodes)),
  ]);
}

function nodesLink(state, number) {
  const text = `${count(number)} ${state}`;
  return number ? element("button.link", action("nodes", state), text) : text;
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

onAction(find("#summary"), {
  nodes: findNodes,
  waiting() {
    choose({ ...TOP, show: "waiting", queue: "", search: "" });
    find("#applications header").scrollIntoView();
  },
});
