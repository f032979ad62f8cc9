// Building the page. Text only ever becomes text nodes, so no name can become markup.

const UNPRINTABLE = /[\p{Cc}\u061c\u200e\u200f\u2028-\u202e\u2066-\u2069]/gu;

export const find = (selector) => document.querySelector(selector);

/** Control characters and direction overrides are spelled out, so that one name cannot pose as another. */
export function printable(text) {
  return String(text).replace(UNPRINTABLE, (c) => `\\u${c.charCodeAt(0).toString(16).padStart(4, "0")}`);
}

/** `element("td.number", {title}, child...)`. Children may be nested lists; false and null are left out. */
export function element(kind, properties, ...children) {
  const [tag, ...classes] = kind.split(".");
  const { style, data, title, ...attributes } = properties;
  const made = document.createElement(tag);
  made.classList.add(...classes.filter(Boolean));
  Object.assign(made.style, style);
  Object.assign(made.dataset, data);
  if (title) made.title = printable(title);
  for (const [name, value] of Object.entries(attributes)) {
    if (value !== false) made.setAttribute(name, value);
  }
  const shown = children.flat(Infinity).filter((child) => child !== false && child != null);
  made.append(...shown.map((child) => (child instanceof Node ? child : printable(child))));
  return made;
}

/**
 * Changes only what differs, so that a refresh keeps the focus and any selected text. A child with a
 * `data.key` stays the same element wherever it moves; the others are matched in order.
 */
export function update(parent, children) {
  const keyOf = (node) => node.dataset?.key;
  const olds = [...parent.childNodes];
  const keyed = new Map(olds.map((old) => [keyOf(old), old]));
  const plain = olds.filter((old) => keyOf(old) === undefined);
  const wanted = children.map((child) => {
    const old = keyOf(child) === undefined ? plain.shift() : keyed.get(keyOf(child));
    keyed.delete(keyOf(child));
    if (old?.isEqualNode(child)) return old;
    if (!(old instanceof Element) || old.nodeName !== child.nodeName) return child;
    reshape(old, child);
    return old;
  });
  const focused = document.activeElement;
  for (const old of olds) if (!wanted.includes(old)) old.remove();
  wanted.forEach((child, index) => {
    if (parent.childNodes[index] !== child) parent.insertBefore(child, parent.childNodes[index] ?? null);
  });
  // Moving an element takes the focus from it.
  if (focused !== document.activeElement && focused?.isConnected) focused.focus({ preventScroll: true });
}

function reshape(old, wanted) {
  for (const name of old.getAttributeNames()) {
    if (!wanted.hasAttribute(name)) old.removeAttribute(name);
  }
  for (const { name, value } of wanted.attributes) {
    // The Content-Security-Policy allows styles only by way of the object model.
    if (name === "style") old.style.cssText = value;
    else old.setAttribute(name, value);
  }
  update(old, [...wanted.childNodes]);
}

/** Calls `handlers[name](value)` for a click on anything in `container` that was made with `action`. */
export function onAction(container, handlers) {
  container.addEventListener("click", (event) => {
    const data = event.target.closest("[data-action]")?.dataset;
    if (data) handlers[data.action](data.value);
  });
}

export const action = (name, value, data = {}) => ({
  type: "button",
  data: { action: name, value, ...data },
});

export function emptyRow(columns, text) {
  return element("tr", {}, element("td.empty", { colspan: columns }, text));
}

export function showPager(footer, page, size, total) {
  const [first, last] = [page * size + 1, Math.min(total, (page + 1) * size)].map((n) =>
    n.toLocaleString("en"),
  );
  footer.hidden = total <= size;
  update(footer, [
    element("span", {}, `${first}–${last} of ${total.toLocaleString("en")}`),
    element("button", { ...action("page", page - 1), disabled: page === 0 }, "Previous"),
    element("button", { ...action("page", page + 1), disabled: (page + 1) * size >= total }, "Next"),
  ]);
}

/** One page of a list that the browser holds whole. */
export function pageOf(items, wanted, size, footer) {
  const page = Math.max(0, Math.min(wanted, Math.ceil(items.length / size) - 1));
  showPager(footer, page, size, items.length);
  return items.slice(page * size, (page + 1) * size);
}

/** `parts` are [class, amount] from the left, and `mark` is an amount to put a tick at. */
export function bar(size, parts, mark = 0) {
  const percent = (amount) => `${((100 * amount) / size).toFixed(1)}%`;
  let left = size;
  const segments = parts.map(([kind, amount]) => {
    const shown = Math.min(left, amount);
    left -= shown;
    return shown > 0 && element(`i.${kind}`, { style: { width: percent(shown) } });
  });
  const tick = mark > 0 && size > 0 && element("b", { style: { left: percent(Math.min(mark, size)) } });
  return element("div.bar", {}, element("div", {}, segments), tick);
}
