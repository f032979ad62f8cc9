// Whether the page is up to date, and if not, how old it is.

import { find } from "./dom.js";
import { duration } from "./format.js";

const LATE_MS = 3000;

let answeredAt = null;
let late;
let ticking;

function show(kind, text) {
  const status = find("#status");
  status.className = kind;
  if (status.textContent !== text) status.textContent = text;
  document.body.classList.toggle("stale", kind === "lost");
  clearInterval(ticking);
  find("#age").textContent = "";
  if (!["late", "lost"].includes(kind) || answeredAt === null) return;
  // Apart from the status, so that a screen reader does not read out every second.
  const tick = () => (find("#age").textContent = `Data is ${duration((Date.now() - answeredAt) / 1000)} old`);
  tick();
  ticking = setInterval(tick, 1000);
}

function settle(kind, text) {
  clearTimeout(late);
  late = undefined;
  show(kind, text);
}

/** A request that replaces an unanswered one does not put off the warning. */
export function asking() {
  late ??= setTimeout(() => show("late", "No answer yet"), LATE_MS);
}

export function answered() {
  answeredAt = Date.now();
  settle("live", "Live");
}

export function failed(status) {
  settle("lost", `Out of date${status ? ` (HTTP ${status})` : ""}; trying again`);
}

export const locked = () => settle("", "Locked");
