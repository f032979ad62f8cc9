// Applications, and why each that waits does.

import { TOP, choose, chosen, keyOf, linkTo } from "./choices.js";
import { action, element, emptyRow, find, onAction, showPager, update } from "./dom.js";
import { count, counted, duration, moment, resources, sentence, whole } from "./format.js";

const COLUMNS = 6;
const TYPING_PAUSE_MS = 200;
const KINDS = [
  ["", "All"],
  ["waiting", "Waiting"],
  ["running", "Not waiting"],
  ["ended", "Ended"],
];
const REASONS = {
  NODES: "Nodes",
  QUEUE_LIMIT: "Queue limit",
  USER_LIMIT: "User limit",
  APPLICATION_LIMIT: "Application limit",
  BUDGET: "Budget",
  GANG: "Gang",
  RESERVATION: "Reservation",
  UNCONFIRMED_RELEASE: "Release",
  IN_LINE: "In line",
  HELD: "On hold",
  QUEUE_PAUSED: "Paused",
};

const search = find("#search");
let view;
let typing;
let revealed = "";

export function showApplications(latest) {
  view = latest;
  if (document.activeElement !== search) search.value = chosen("search");
  showFilters();
  const rows = view.applications.flatMap(rowsOf);
  const filtered = ["search", "queue", "show"].some(chosen);
  const none = emptyRow(COLUMNS, filtered ? "No application matches." : "No applications yet.");
  const gone =
    view.gone && emptyRow(COLUMNS, `${view.gone} is gone: the scheduler no longer has a record of it.`);
  if (gone) gone.classList.add("open");
  update(find("#applications tbody"), [...(gone ? [gone] : []), ...(rows.length ? rows : [none])]);
  showPager(find("#applications .pager"), view.page, view.pageSize, view.total);
}

/** Once for each link that is followed, so that a refresh leaves the reader's scrolling alone. */
export function revealOpenRow() {
  const key = ["rm", "partition", "open", "ended"].map(chosen).join();
  if (key !== revealed) {
    for (const row of [".details", ".open"])
      find(`#applications ${row}`)?.scrollIntoView({ block: "nearest" });
  }
  revealed = key;
}

function showFilters() {
  const all = Object.values(view.counts).reduce((sum, each) => sum + each);
  const tabs = KINDS.map(([kind, name]) =>
    element(
      "button.tab",
      { ...action("show", kind), "aria-pressed": `${chosen("show") === kind}` },
      `${name} `,
      element("span.faint", {}, count(view.counts[kind] ?? all)),
    ),
  );
  if (chosen("queue")) {
    tabs.push(
      element(
        "button.chip.clip",
        { ...action("anyQueue", ""), title: "Show all queues" },
        `${chosen("queue")} ×`,
      ),
    );
  }
  update(find("#filters"), tabs);
}

function rowsOf(app) {
  const { why, open: isOpen } = app;
  const key = JSON.stringify([app.id, app.ended]);
  const toggle = element(
    "button.opener",
    { ...action("toggle", key), "aria-expanded": `${isOpen}` },
    element("span.wrap.name", {}, whole(app.id)),
  );
  const origin = [app.queue, app.user].filter(Boolean).map(whole).join(" · ");
  const override = [app.held && "on hold", Number.isInteger(app.priority) && `priority ${app.priority}`, app.moved && "moved"]
    .filter(Boolean)
    .join(", ");
  const row = element(
    `tr.${isOpen ? "open" : ""}`,
    { data: { key } },
    element(
      "td",
      {},
      toggle,
      Boolean(app.pod) && element("div.origin.wrap.small", {}, andMore(app.pod, app.allocations + app.waiting)),
      element("div.origin.wrap.faint.small", {}, origin),
      override !== "" && element("div.origin.waits.small", {}, `Operator: ${override}`),
    ),
    element("td", {}, element(`span.badge.${app.state.toLowerCase()}`, {}, app.state)),
    element(`td.number.${app.allocations ? "" : "faint"}`, {}, count(app.allocations ?? 0)),
    element(`td.number.${app.waiting ? "waits" : "faint"}`, {}, count(app.waiting ?? 0)),
    why
      ? element("td.why", {}, !isOpen && element("div.brief", {}, reason(why), sentence(why.message)))
      : element("td.why.faint", {}, remark(app)),
    element("td", {}, why && start(why.start, app.since)),
  );
  if (!isOpen) return [row];
  const sections = app.endedAt
    ? epitaph(app)
    : [app.explanations?.map(details), (app.allocations > 0 || !app.waiting) && whereItRuns(app.where)];
  const below = element("td", { colspan: COLUMNS }, sections);
  return [row, element("tr.details", { data: { key: `details of ${key}` } }, below)];
}

const andMore = (pod, all) => whole(pod) + (all > 1 ? ` and ${count(all - 1)} more` : "");

const reason = (each) => element("span.badge.reason", {}, REASONS[each.reason] ?? each.reason);

function remark(app) {
  if (app.endedAt) return app.rejection || `Ended ${duration(view.now - app.endedAt)} ago`;
  if (app.waiting) return "It has only just asked";
  return app.allocations ? `Nothing waits; it uses ${resources(app.used)}` : "It asks for nothing";
}

function start(at, since) {
  const soon = at > view.now + 1 ? `in ${duration(at - view.now)}` : "any moment";
  return [
    at === null ? element("div.faint", {}, "unknown") : element("div.name", {}, soon),
    element("div.faint.small", {}, `waited ${duration(view.now - since)}`),
  ];
}

function whereItRuns({ nodes, total }) {
  const entries = nodes.map(({ id, names, allocations }) => [
    element("dt", {}, element("a", { href: linkTo({ node: keyOf(id) }) }, whole(id))),
    element(
      "dd",
      {},
      names.map(whole).join(", "),
      allocations > names.length &&
        element("span.faint", {}, ` and ${count(allocations - names.length)} more`),
    ),
  ]);
  return element(
    "section.where",
    {},
    element("h3", {}, total ? `Runs on ${counted(total, "node")}` : "Nothing of it runs"),
    element("dl", {}, entries),
    total > nodes.length &&
      element("p.faint", {}, `and ${count(total - nodes.length)} more, which fairhorn explain lists`),
  );
}

function epitaph(app) {
  const peak = resources(app.peak);
  const text = `${app.state} at ${moment(app.endedAt, view.now)}.${peak ? ` At most it used ${peak}.` : ""}`;
  return element("section", {}, text);
}

function details(each) {
  if (!each.causes.length) return element("section", {}, each.summary);
  const estimate = each.start === null ? "unknown" : moment(each.start, view.now);
  return element(
    "section",
    {},
    element(
      "h3",
      {},
      each.pod
        ? `${andMore(each.pod, each.count)}, ${each.count > 1 ? "each " : ""}with ${resources(each.resources)}`
        : `${counted(each.count, "ask")} of ${resources(each.resources)}`,
      each.place > 0 &&
        element("span.faint", {}, ` · place ${count(each.place)} of ${count(each.line)} in line`),
    ),
    element(
      "dl",
      {},
      each.causes.map((one) => [
        element("dt", {}, reason(one)),
        element(
          "dd",
          {},
          sentence(one.message),
          one.remedy && element("div.remedy", {}, sentence(one.remedy)),
        ),
      ]),
      element("dt.faint", {}, "Start"),
      element("dd", {}, sentence(estimate), each.basis && element("span.faint", {}, ` · ${each.basis}`)),
    ),
  );
}

search.addEventListener("input", () => {
  clearTimeout(typing);
  typing = setTimeout(() => {
    typing = undefined;
    choose({ ...TOP, search: search.value }, { amend: Boolean(chosen("search") && search.value) });
  }, TYPING_PAUSE_MS);
});
// Back changes the search even while its field has the focus.
addEventListener("hashchange", () => {
  if (typing === undefined) search.value = chosen("search");
});
onAction(find("#applications"), {
  show: (kind) => choose({ ...TOP, show: kind }),
  page: (number) => choose({ ...TOP, page: Number(number) }),
  anyQueue: () => choose({ ...TOP, queue: "" }),
  toggle(key) {
    const [id, ended] = JSON.parse(key);
    const isOpen = view.applications.some((app) => app.open && app.id === id && app.ended === ended);
    choose({ ...TOP, page: view.page, ...(isOpen ? {} : { open: keyOf(id), ended }) });
  },
});
