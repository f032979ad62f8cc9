// The queue tree, against guarantees and maxima.

import { choose, chosen } from "./choices.js";
import { action, bar, element, find, onAction, pageOf, update } from "./dom.js";
import { amountOf, count, inOrder, label, quantity } from "./format.js";

const ROWS = 25;
const MOST_RESOURCES = 3;

const toggled = new Map();
let queues = [];
let page = 0;

export function showQueues(view) {
  queues = view.queues;
  render();
}

const depthOf = (path) => path.split(".").length - 1;
const parentOf = (path) => path.slice(0, Math.max(0, path.lastIndexOf(".")));
const isOpen = (path) => toggled.get(path) ?? (path === "root" || queues.length <= ROWS);

/** Those that some queue has a guarantee or a maximum of come before those that none has. */
function columns([root, ...others]) {
  const governed = others.flatMap((queue) => [...Object.keys(queue.guaranteed), ...Object.keys(queue.max)]);
  const known = [root.max, root.used, root.pending].flatMap(Object.keys);
  return inOrder([...new Set([...inOrder(governed), ...inOrder(known)])].slice(0, MOST_RESOURCES));
}

function render() {
  const resources = columns(queues);
  const ceilings = new Map(); // of the queues that are shown and open
  const shown = [];
  for (const queue of queues) {
    const above = queue.path === "root" ? resources.map(() => Infinity) : ceilings.get(parentOf(queue.path));
    if (!above) continue;
    const ceiling = resources.map((name, index) =>
      Math.min(above[index], amountOf(queue.max, name, Infinity)),
    );
    if (isOpen(queue.path)) ceilings.set(queue.path, ceiling);
    shown.push([queue, ceiling]);
  }
  const headings = [
    element("th", {}, "Queue"),
    resources.map((name) => element("th.clip", { title: name }, label(name))),
    element("th.number", {}, "Waiting"),
  ];
  update(find("#queues thead"), [element("tr", {}, headings)]);
  const rows = pageOf(shown, page, ROWS, find("#queues .pager"));
  update(
    find("#queues tbody"),
    rows.map(([queue, ceiling]) => row(queue, resources, ceiling)),
  );
}

function row(queue, resources, ceiling) {
  const { path } = queue;
  const toggle = !queue.children
    ? element("span.toggle", {})
    : element("button.toggle", {
        ...action("toggle", path),
        "aria-expanded": `${isOpen(path)}`,
        "aria-label": `Queues in ${path}`,
      });
  const name = element(
    `button.link.clip.${queue.leaf ? "" : "parent"}`,
    {
      ...action("filter", path),
      title: `Show the applications in ${path}${queue.dynamic ? " (made by a rule)" : ""}`,
    },
    path.split(".").at(-1),
  );
  const draining = queue.draining && element("span.badge", {}, "Draining");
  return element(
    `tr.${chosen("queue") === path ? "chosen" : ""}`,
    {},
    element(
      "td",
      {},
      element("div.branch", { style: { paddingLeft: `${depthOf(path) * 14}px` } }, toggle, name, draining),
    ),
    resources.map((resource, index) => usage(queue, resource, ceiling[index])),
    element(`td.number.${queue.waiting ? "waits" : "faint"}`, {}, count(queue.waiting)),
  );
}

/** The bar ends at the most that the queue could get. */
function usage(queue, resource, ceiling) {
  const [used, pending, guaranteed] = [queue.used, queue.pending, queue.guaranteed].map((each) =>
    amountOf(each, resource),
  );
  const most = amountOf(queue.max, resource, null);
  const text = (amount) => quantity(resource, amount);
  const within = guaranteed ? Math.min(used, guaranteed) : used;
  const size = ceiling < Infinity ? ceiling : Math.max(used + pending, guaranteed);
  const title = [
    `${text(used)} in use`,
    `${text(pending)} waiting`,
    guaranteed ? `${text(guaranteed)} guaranteed` : "no guarantee",
    most === null ? "no maximum of its own" : `at most ${text(most)}`,
  ];
  return element(
    "td.usage",
    { title: title.join(", ") },
    element(
      "div.amounts",
      {},
      element(
        `span.${used ? "" : "faint"}`,
        {},
        text(used),
        most !== null && element("span.faint", {}, ` of ${text(most)}`),
      ),
      guaranteed > 0 && element("span.faint.guaranteed", {}, text(guaranteed)),
    ),
    bar(
      size,
      [
        ["used", within],
        ["borrowed", used - within],
        ["pending", pending],
      ],
      guaranteed,
    ),
  );
}

onAction(find("#queues"), {
  toggle(path) {
    toggled.set(path, !isOpen(path));
    render();
  },
  page(number) {
    page = Number(number);
    render();
  },
  filter(path) {
    choose({ queue: path === "root" || chosen("queue") === path ? "" : path });
    find("#applications header").scrollIntoView({ block: "nearest", behavior: "smooth" });
  },
});
