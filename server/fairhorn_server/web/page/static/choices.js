// What the reader has chosen to look at. It lives in the URL, so that a view can be shared and Back undoes it.

const KEY_CHARACTERS = 253;

const parameters = () => new URLSearchParams(location.hash.slice(1));

export const chosen = (name) => parameters().get(name) ?? "";

/** As much of an ID as goes into a URL. */
export const keyOf = (id) => [...id].slice(0, KEY_CHARACTERS).join("");

/** The changes with which the list of applications starts afresh. */
export const TOP = { page: "", open: "", ended: "" };

export function linkTo(changes) {
  const next = parameters();
  for (const [name, value] of Object.entries(changes)) {
    if (value) next.set(name, value);
    else next.delete(name);
  }
  return `#${next}`;
}

/** `amend` is for a change that is no step of its own, such as one more letter of a search. */
export function choose(changes, { amend = false } = {}) {
  if (amend) location.replace(linkTo(changes));
  else location.assign(linkTo(changes));
}
