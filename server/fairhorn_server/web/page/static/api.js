// Talking to the scheduler.

const TOKEN = "fairhorn-token";
const PATIENCE_MS = 30_000;

/** The scheduler's own refusal. Any other error means that it was not reached. */
export class Refusal extends Error {
  constructor(status, message) {
    super(message);
    this.status = status;
  }
}

export const hasToken = () => sessionStorage.getItem(TOKEN) !== null;
export const setToken = (token) => sessionStorage.setItem(TOKEN, token);
export const forgetToken = () => sessionStorage.removeItem(TOKEN);

export async function get(view, parameters, signal) {
  const response = await fetch(`page/${view}?${new URLSearchParams(parameters)}`, {
    headers: hasToken() ? { Authorization: `Bearer ${sessionStorage.getItem(TOKEN)}` } : {},
    signal: AbortSignal.any([signal, AbortSignal.timeout(PATIENCE_MS)]),
  });
  // A proxy's page is no answer, and is never shown.
  const isJson = response.headers.get("Content-Type")?.startsWith("application/json");
  const body = isJson ? await response.json() : undefined;
  if (response.ok && isJson) return body;
  if (body?.status_code === response.status) throw new Refusal(response.status, body.message);
  throw Object.assign(new Error("not the scheduler's answer"), { status: response.status });
}
