// Calls to the gateway. The admin key stays in this tab, and travels only in a header.

import { h } from "./dom.js";

const STORED = "rerank-gateway admin key";

export const adminKey = {
  get: () => sessionStorage.getItem(STORED),
  set: (key) => sessionStorage.setItem(STORED, key),
  forget: () => sessionStorage.removeItem(STORED),
};

async function call(path, parameters, body) {
  const url = `${path.startsWith("/") ? "" : "/console/api/"}${path}?${new URLSearchParams(parameters)}`;
  const headers = adminKey.get() ? { Authorization: `Bearer ${adminKey.get()}` } : {};
  const response = await fetch(url, { method: body === undefined ? "GET" : "POST", headers, body }).catch(() => {
    throw new Error("The gateway does not answer. Check that it is running, and try again.");
  });
  if (response.ok) return response;
  const { message } = await response.json().catch(() => ({ message: `The gateway answered ${response.status}.` }));
  if (response.status === 401) dispatchEvent(new CustomEvent("refused", { detail: message }));
  throw new Error(message);
}

/** A POST if there is a body. */
export const ask = async (path, parameters = {}, body = undefined) => (await call(path, parameters, body)).json();

/** The gateway writes the file, since it knows how to keep formulas as text. */
export function exportButton(filename, header, rows) {
  async function save({ target }) {
    try {
      const file = await (await call("csv", {}, JSON.stringify({ header, rows }))).blob();
      const link = h("a", { href: URL.createObjectURL(file), download: filename });
      link.click();
      setTimeout(() => URL.revokeObjectURL(link.href), 60_000);
      target.textContent = "Export CSV";
    } catch {
      target.textContent = "The export failed. Try again";
    }
  }
  return h("button", { type: "button", class: "export", onclick: save }, "Export CSV");
}
