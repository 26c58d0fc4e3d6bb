// Calls to the gateway. The key stays in this tab, and travels only in a header.

import { tenantName } from "./address.js";

const STORED = "rerank-gateway admin key";
const PROBE_EVERY_MS = 2_000;
const PROBE_TIMEOUT_MS = 5_000;
const TIMEOUT_MS = 150_000;

export const accessKey = {
  get: () => sessionStorage.getItem(STORED),
  set: (key) => sessionStorage.setItem(STORED, key),
  forget: () => sessionStorage.removeItem(STORED),
};

/** `status` is 0 if nothing was answered. `answer` is the error's JSON. */
const failure = (message, status = 0, answer = {}) => Object.assign(new Error(message), { status, answer });

/** A long report and a frozen server look alike, so a slow call lasts only while /healthz answers. */
async function watch(controller) {
  const ends = Date.now() + TIMEOUT_MS;
  try {
    while (Date.now() < ends) {
      await new Promise((resume) => setTimeout(resume, PROBE_EVERY_MS));
      if (controller.signal.aborted) return;
      await fetch("/healthz", { cache: "no-store", signal: AbortSignal.timeout(PROBE_TIMEOUT_MS) });
    }
  } catch {
    // The call fails with the usual message.
  }
  controller.abort();
}

/**
 * Calls /console/api/PATH, or a path that starts with "/", for the tenant in the address.
 * With a `body` it is a POST: a Blob goes as it is, and anything else as JSON.
 */
export async function ask(path, parameters = {}, { body, method = body === undefined ? "GET" : "POST", signal, as = "json" } = {}) {
  const given = Object.entries({ tenant: tenantName(), ...parameters }).filter(([, value]) => value != null);
  const url = `${path.startsWith("/") ? "" : "/console/api/"}${path}?${new URLSearchParams(given)}`;
  const headers = accessKey.get() ? { Authorization: `Bearer ${accessKey.get()}` } : {};
  const controller = new AbortController();
  watch(controller);
  let response, answer;
  try {
    response = await fetch(url, {
      method, headers,
      body: body instanceof Blob ? body : JSON.stringify(body),
      signal: AbortSignal.any([controller.signal, signal].filter(Boolean)),
    });
    if (response.ok) return await response[as]();
    answer = await response.json().catch(() => ({}));
  } catch {
    throw failure("The gateway does not answer. Check that it is running, and try again.");
  } finally {
    controller.abort();
  }
  const message = answer?.message ?? `The gateway answered ${response.status}.`;
  if (response.status === 401) dispatchEvent(new CustomEvent("refused", { detail: message }));
  throw failure(message, response.status, answer);
}
