// Keeps the page up to date.

import { Refusal, forgetToken, get, hasToken, setToken } from "./api.js";
import { revealOpenRow, showApplications } from "./applications.js";
import { TOP, choose, chosen, linkTo } from "./choices.js";
import { element, find, printable, update } from "./dom.js";
import { showNode, showNodes } from "./nodes.js";
import { showQueues } from "./queues.js";
import * as status from "./status.js";
import { showSummary } from "./summary.js";
import { showUsage } from "./usage.js";

const PAUSE_MS = 2000;
const FILTERS = ["search", "queue", "show", "page", "open", "ended"];

let partitions = [];
let round = new AbortController();
let timer;

async function refresh() {
  round.abort();
  clearTimeout(timer);
  round = new AbortController();
  const { signal } = round;
  status.asking();
  try {
    await load(signal);
    status.answered();
  } catch (error) {
    if (signal.aborted) return;
    round.abort();
    if (error.status === 401) return askForToken();
    status.failed(error.status);
    // Old figures are better than none, unless the server says that they are not its to give.
    if (error instanceof Refusal) showNotice("The scheduler did not give its state", error.message);
  }
  if (!document.hidden) timer = setTimeout(refresh, PAUSE_MS);
}

async function load(signal) {
  partitions = await get("partitions", {}, signal);
  const where = showPartitions();
  if (!partitions.length) {
    return showNotice(
      "Nothing to show yet",
      "No resource manager that you may see has registered a partition.",
    );
  }
  if (!where) {
    const name = [chosen("rm"), chosen("partition")].filter(Boolean).join(" / ");
    return showNotice(
      "That cluster is not here",
      `${name} is gone, or is not yours to see. Choose another above.`,
    );
  }
  // Every link names its cluster, since another may register and have a job of the same name.
  history.replaceState(null, "", linkTo(where));
  const filter = Object.fromEntries(FILTERS.map((name) => [name, chosen(name)]));
  const node = chosen("node");
  await Promise.all([
    get("applications", { ...where, ...filter }, signal).then(showApplications),
    Promise.all([
      get("queues", where, signal),
      get("nodes", where, signal),
      node ? get("node", { ...where, node }, signal) : null,
    ]).then((answers) => showCluster(where, answers)),
  ]);
  revealOpenRow();
}

function showCluster(where, [queues, nodes, node]) {
  showOnly("main");
  showSummary(queues, nodes);
  showQueues(queues);
  showNodes(nodes);
  showNode(node);
  showUsage(where, nodes.resources);
}

function showPartitions() {
  const index = partitions.findIndex((each) =>
    ["rm", "partition"].every((name) => ["", each[name]].includes(chosen(name))),
  );
  const select = find("#partition");
  update(
    select,
    partitions.map((each) => element("option", {}, `${each.rm} / ${each.partition}`)),
  );
  select.selectedIndex = index;
  select.hidden = !partitions.length;
  return partitions[index];
}

function showOnly(selector) {
  for (const each of ["main", "#login", "#notice"]) find(each).hidden = each !== selector;
  find("#forget").hidden = !hasToken();
}

function showNotice(title, text) {
  find("#notice h2").textContent = title;
  find("#notice p").textContent = printable(text.trim());
  showOnly("#notice");
}

function askForToken() {
  find("#login-error").textContent = hasToken() ? "The scheduler does not know that token." : "";
  forgetToken();
  find("#partition").hidden = true;
  status.locked();
  showOnly("#login");
  find("#token").focus();
}

find("#login").addEventListener("submit", (event) => {
  event.preventDefault();
  setToken(find("#token").value.trim());
  event.target.reset();
  refresh();
});
find("#forget").addEventListener("click", () => {
  forgetToken();
  // The next token may be for another cluster.
  history.replaceState(null, "", location.pathname);
  location.reload();
});
find("#partition").addEventListener("change", (event) => {
  choose({ ...partitions[event.target.selectedIndex], ...TOP, queue: "", node: "" });
});
addEventListener("hashchange", refresh);
document.addEventListener("visibilitychange", () => document.hidden || refresh());
refresh();
