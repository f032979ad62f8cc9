// Amounts and times as people read them.

const BYTES = /^(memory|storage|ephemeral-storage|hugepages-)/;
const BYTE_UNITS = ["B", "KiB", "MiB", "GiB", "TiB", "PiB", "EiB"];
const LABELS = new Map([
  ["vcore", "CPU"],
  ["memory", "Memory"],
  ["nvidia.com/gpu", "GPU"],
  ["pods", "Pods"],
]);
const LONGEST_NAME = 320;
const TIME_UNITS = [
  [86400, "d"],
  [3600, "h"],
  [60, "min"],
  [1, "s"],
];

/** `nvidia.com/gpu@H100` is "H100 GPU". */
export function label(resource) {
  const [name, ...model] = resource.split("@");
  return model.length && LABELS.has(name)
    ? `${model.join("@")} ${LABELS.get(name)}`
    : (LABELS.get(resource) ?? resource);
}

export const count = (number, digits = 0) => number.toLocaleString("en", { maximumFractionDigits: digits });

export const counted = (number, noun) => `${count(number)} ${noun}${number === 1 ? "" : "s"}`;

/** A resource may be called "constructor", so only an object's own keys count. */
export const amountOf = (amounts, resource, missing = 0) =>
  Object.hasOwn(amounts, resource) ? amounts[resource] : missing;

export function quantity(resource, amount) {
  if (resource === "vcore") return count(amount / 1000, 3);
  if (!BYTES.test(resource) || amount <= 0) return count(amount, 3);
  const power = Math.min(BYTE_UNITS.length - 1, Math.floor(Math.log2(amount) / 10));
  return `${count(amount / 1024 ** power, 2)}\u00a0${BYTE_UNITS[power]}`;
}

/** An amount that need not be whole, such as a mean. */
export const roughly = (resource, amount) =>
  amount < 100 && resource !== "vcore" ? count(amount, 2) : quantity(resource, amount);

export const hours = (resource, amountSeconds) => `${roughly(resource, amountSeconds / 3600)}\u00a0h`;

/** The two sides of "3 of 8". Bytes are rounded, which must not make nearly all look like all. */
export function portion(resource, used, size) {
  const [part, all] = [used, size].map((amount) => quantity(resource, amount));
  const sign = part !== all || used === size ? "" : used < size ? "<" : ">";
  return [sign + part, ` of ${all}`];
}

export const isGpu = (resource) => /gpu/i.test(resource);

/** The usual ones first, then GPUs, other devices, and what seldom runs out. */
export function inOrder(resources) {
  const rank = (name) =>
    ["vcore", "memory"].indexOf(name) + 1 || (isGpu(name) ? 3 : name.includes("/") ? 4 : 5);
  return [...new Set(resources)].sort((a, b) => rank(a) - rank(b) || (a < b ? -1 : 1));
}

/** Names wrap, since like ones may differ anywhere. Only one longer than any in Kubernetes loses its middle. */
export function whole(name) {
  const letters = [...name];
  const half = LONGEST_NAME / 2;
  return letters.length > LONGEST_NAME
    ? [...letters.slice(0, half), "…", ...letters.slice(-half)].join("")
    : name;
}

export function resources(amounts) {
  const name = (resource) => (resource === "memory" ? "" : ` ${label(resource)}`);
  return inOrder(Object.keys(amounts))
    .map((each) => quantity(each, amounts[each]) + name(each))
    .join(", ");
}

export function duration(seconds) {
  const rounded = Math.max(0, Math.round(seconds));
  const index = TIME_UNITS.findIndex(([size]) => rounded >= size || size === 1);
  const [size, unit] = TIME_UNITS[index];
  const rest = size > 60 ? Math.floor((rounded % size) / TIME_UNITS[index + 1][0]) : 0;
  return `${Math.floor(rounded / size)} ${unit}${rest ? ` ${rest} ${TIME_UNITS[index + 1][1]}` : ""}`;
}

export function moment(seconds, now) {
  const day = Math.abs(seconds - now) > 12 * 3600 ? { month: "short", day: "numeric" } : {};
  return new Date(seconds * 1000).toLocaleString(undefined, { ...day, hour: "numeric", minute: "2-digit" });
}

export const sentence = (text) => text.charAt(0).toUpperCase() + text.slice(1);
