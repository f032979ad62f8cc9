// Use over time, by queue. It comes from the history, so it is asked for seldom and holds up nothing else.

import { Refusal, get } from "./api.js";
import { choose, chosen } from "./choices.js";
import { element, find, update } from "./dom.js";
import { hours, inOrder, isGpu, label, roughly, whole } from "./format.js";

const PAUSE_MS = 60_000;
const RETRY_MS = 5000;
const DAY = 86400;

let asked = "";
let nextAt = 0;
let round = new AbortController();

export async function showUsage(where, resources) {
  const names = inOrder(resources);
  const resource = names.find((name) => name === chosen("used")) ?? names.find(isGpu) ?? names[0] ?? "vcore";
  const days = ["7", "30"].includes(chosen("days")) ? chosen("days") : "1";
  const select = find("#usage-resource");
  update(
    select,
    names.map((name) => element("option", { value: name }, whole(label(name)))),
  );
  select.value = resource;
  find("#usage-days").value = days;

  const question = { ...where, resource, days };
  if (JSON.stringify(question) === asked && Date.now() < nextAt) return;
  [asked, nextAt] = [JSON.stringify(question), Date.now() + PAUSE_MS];
  round.abort();
  round = new AbortController();
  const { signal } = round;
  try {
    draw(resource, await get("usage", question, signal));
  } catch (error) {
    if (signal.aborted) return;
    nextAt = Date.now() + RETRY_MS;
    say(error instanceof Refusal ? error.message : "The scheduler gave no answer.");
  }
}

const say = (text) => update(find("#usage .plot"), [element("p.empty", {}, text)]);

function draw(resource, { since, step, now, queues }) {
  if (!queues.length) {
    nextAt = Date.now() + RETRY_MS;
    return say("Nothing was used in this time.");
  }
  // A column's height is the mean amount in use. The last one's hour or day is not over.
  const columns = queues[0].seconds.map((_, index) => {
    const start = since + index * step;
    const length = Math.max(1, Math.min(step, now - start));
    return { start, amounts: queues.map((queue) => queue.seconds[index] / length) };
  });
  const top = Math.max(...columns.map(({ amounts }) => sum(amounts)));
  const name = (queue) => whole(queue.path) || "Other queues";
  const colour = (index) => (queues[index].path ? `series${index}` : "rest");
  const amount = (value) => roughly(resource, value);
  const column = ({ start, amounts }) =>
    element(
      "div",
      {},
      amounts.map(
        (value, index) =>
          value > 0 &&
          element(`i.${colour(index)}`, {
            style: { height: `${((100 * value) / top).toFixed(2)}%` },
            title: `${name(queues[index])}, ${when(start, step)}: ${amount(value)} on average`,
          }),
      ),
    );
  const key = (queue, index) =>
    element(
      "li",
      {},
      element(`i.key.${colour(index)}`, {}),
      element("span.wrap", {}, `${name(queue)}: ${hours(resource, sum(queue.seconds))}`),
    );
  const marks = [columns[0], columns[columns.length / 2]].map(({ start }) => when(start, step));
  update(find("#usage .plot"), [
    element("div.scale", {}, element("span", {}, amount(top)), element("span", {}, "0")),
    element("div.columns", { role: "img", "aria-label": `${label(resource)} in use, by queue` }, columns.map(column)),
    element("div.axis", {}, [...marks, "Now"].map((text) => element("span", {}, text))),
    element("ul.legend", {}, queues.map(key)),
  ]);
}

const sum = (numbers) => numbers.reduce((total, each) => total + each, 0);

/** The history's days are UTC's. */
function when(seconds, step) {
  const detail = step === DAY ? { timeZone: "UTC" } : { hour: "numeric", minute: "2-digit" };
  return new Date(seconds * 1000).toLocaleString(undefined, { month: "short", day: "numeric", ...detail });
}

find("#usage-resource").addEventListener("change", (event) => choose({ used: event.target.value }));
find("#usage-days").addEventListener("change", (event) => choose({ days: event.target.value }));
