// The queue tree, against guarantees and maxima.

import { TOP, choose, chosen } from "./choices.js";
import { action, bar, element, find, onAction, pageOf, printable, update } from "./dom.js";
import { amountOf, count, counted, hours, inOrder, isGpu, label, portion, quantity, whole } from "./format.js";

const ROWS = 25;
const MOST_RESOURCES = 3;
const NAMED_AT_A_LIMIT = 8;

const toggled = new Map();
let queues = [];
let page = 0;
let namesAll = false;

export function showQueues(view) {
  queues = view.queues.map((queue) => ({ ...queue, limits: limitsOf(queue) }));
  render();
}

const depthOf = (path) => path.split(".").length - 1;
const parentOf = (path) => path.slice(0, Math.max(0, path.lastIndexOf(".")));
const isOpen = (path) => toggled.get(path) ?? (path === "root" || queues.length <= ROWS);

/** Root's maximum is the size of the cluster, and a full cluster is a lack of nodes, not a limit. */
function isAtMax(queue, resource) {
  const [used, pending] = [queue.used, queue.pending].map((each) => amountOf(each, resource));
  return queue.path !== "root" && used + pending > 0 && used >= amountOf(queue.max, resource, Infinity);
}

/** The limits that it has reached, in words. */
function limitsOf(queue) {
  const limits = inOrder(Object.keys(queue.max))
    .filter((name) => isAtMax(queue, name))
    .map((name) => `${portion(name, amountOf(queue.used, name), queue.max[name]).join("")} ${label(name)}`);
  const taken = queue.running + queue.starting;
  if (queue.maxApplications && taken >= queue.maxApplications) {
    limits.push(`${count(taken)} of ${counted(queue.maxApplications, "application")}`);
  }
  const spent = inOrder(Object.keys(queue.budget?.left ?? {})).filter((name) => !queue.budget.left[name]);
  return [...limits, ...spent.map((name) => `its ${label(name)} budget`)];
}

function budgetNotes({ period, renews_at: renewsAt, total, spent, promised, left }) {
  const day = new Date(renewsAt * 1000).toISOString().slice(0, 10);
  return inOrder(Object.keys(total)).map((name) =>
    element(
      "div.budget.faint.small.wrap",
      {},
      `${label(name)} budget of ${hours(name, total[name])} a ${period}: ${hours(name, spent[name])} spent, `,
      `${hours(name, promised[name])} promised, ${hours(name, left[name])} left until ${day}`,
    ),
  );
}

/** GPUs; those that some queue has no more of; those that have a guarantee or a maximum; the rest. */
function columns([root, ...others]) {
  const governed = inOrder(others.flatMap((queue) => Object.keys({ ...queue.guaranteed, ...queue.max })));
  const known = inOrder([root.max, root.used, root.pending].flatMap(Object.keys));
  const spent = governed.filter((name) => others.some((queue) => isAtMax(queue, name)));
  const gpu = [...spent, ...governed, ...known].filter(isGpu).slice(0, 1);
  return inOrder([...new Set([...gpu, ...spent, ...governed, ...known])].slice(0, MOST_RESOURCES));
}

function render() {
  const resources = columns(queues);
  const limited = queues.filter((queue) => queue.limits.length);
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
    resources.map((name) => element("th.wrap", { title: name }, whole(label(name)))),
    element("th.number", {}, "Running apps"),
    element("th.number", {}, "Waiting apps"),
  ];
  showLimited(limited);
  update(find("#queues thead"), [element("tr", {}, headings)]);
  const rows = pageOf(shown, page, ROWS, find("#queues .pager"));
  update(
    find("#queues tbody"),
    rows.map(([queue, ceiling]) => row(queue, resources, ceiling, limited)),
  );
}

/** Above the tree, where no folded parent and no other page hides them. Paused ones first, then by waiting. */
function showLimited(limited) {
  const pausedPaths = new Set(queues.filter((queue) => queue.paused).map(({ path }) => path));
  const paused = queues.filter(({ path }) => pausedPaths.has(path) && !pausedPaths.has(parentOf(path)));
  const sorted = [...new Set([...paused, ...limited.toSorted((a, b) => b.waiting - a.waiting)])];
  const named = namesAll ? sorted : sorted.slice(0, NAMED_AT_A_LIMIT);
  const chips = named.map(({ path, limits, paused: isPaused }) =>
    element(
      "button.limit.wrap",
      action("filter", path, { key: path }),
      element("span.name", {}, path),
      ` ${[...(isPaused ? ["paused"] : []), ...limits].join(", ")}`,
    ),
  );
  if (sorted.length > NAMED_AT_A_LIMIT) {
    const text = namesAll ? "fewer" : `and ${count(sorted.length - named.length)} more`;
    chips.push(element("button.link", action("nameAll", ""), text));
  }
  find("#limited").hidden = !sorted.length;
  update(find("#limited"), [element("h3", {}, paused.length ? "Paused or at a limit" : "At a limit"), ...chips]);
}

function row(queue, resources, ceiling, limited) {
  const { path } = queue;
  const toggle = queue.children
    ? element("button.toggle", {
        ...action("toggle", path),
        "aria-expanded": `${isOpen(path)}`,
        "aria-label": `Queues in ${path}`,
      })
    : element("span.toggle", {});
  const name = element(
    `button.link.wrap.${queue.leaf ? "" : "parent"}`,
    {
      ...action("filter", path),
      title: `Show the applications in ${path}${queue.dynamic ? " (made by a rule)" : ""}`,
    },
    path.split(".").at(-1),
  );
  const folded = isOpen(path) ? 0 : limited.filter((each) => each.path.startsWith(`${path}.`)).length;
  const notes = [
    queue.draining && element("div.faint.small", {}, "Draining"),
    queue.paused && element("div.waits.small", {}, "Paused"),
    queue.limits.map((limit) => element("div.bad.small.wrap", {}, `At ${limit}`)),
    queue.budget ? budgetNotes(queue.budget) : [],
    folded > 0 && element("div.bad.small", {}, `${counted(folded, "queue")} at a limit`),
  ];
  const indent = { paddingLeft: `${Math.min(depthOf(path), 5) * 12}px` };
  return element(
    `tr.${chosen("queue") === path ? "chosen" : ""}`,
    { data: { key: path } },
    element("td", {}, element("div.branch", { style: indent }, toggle, element("div", {}, name, notes))),
    resources.map((resource, index) => usage(queue, resource, ceiling[index])),
    running(queue),
    element(
      `td.number.${queue.waiting ? "waits" : "faint"}`,
      { data: { label: "Waiting apps" } },
      element("span", {}, count(queue.waiting)),
      queue.waiting > 0 && element("div.faint.small", {}, counted(queue.waitingAsks, "ask")),
    ),
  );
}

function running({ running, starting, maxApplications }) {
  return element(
    `td.number.${running ? "" : "faint"}`,
    { data: { label: "Running apps" } },
    element(
      "span",
      {},
      count(running),
      maxApplications > 0 && element("span.faint", {}, ` of ${count(maxApplications)}`),
    ),
    maxApplications > 0 && starting > 0 && element("div.faint.small", {}, `+${count(starting)} starting`),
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
  const [part, all] = most === null ? [text(used)] : portion(resource, used, most);
  return element(
    `td.usage.${isAtMax(queue, resource) ? "spent" : ""}`,
    { title: title.join(", "), data: { label: printable(whole(label(resource))) } },
    element(
      "div.amounts",
      {},
      element(`span.${used ? "" : "faint"}`, {}, part, all && element("span.faint", {}, all)),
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
  nameAll() {
    namesAll = !namesAll;
    render();
  },
  filter(path) {
    choose({ ...TOP, queue: path === "root" || chosen("queue") === path ? "" : path });
    find("#applications header").scrollIntoView({ block: "nearest", behavior: "smooth" });
  },
});
