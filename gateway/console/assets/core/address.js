// The address holds all state: /console?tenant=NAME#PAGE?KEY=VALUE. The tenant stands before the
// "#" because the server chooses the page's picture hosts by it. The rest never leaves the browser.

import { useLayoutEffect, useReducer } from "./html.js";

function place() {
  const [, page, parameters] = location.hash.match(/^#?([^?]*)\??(.*)$/s);
  return { page, state: Object.fromEntries(new URLSearchParams(parameters)) };
}

export const tenantName = () => place().state.tenant ?? new URLSearchParams(location.search).get("tenant");

/** A link to a page of this tenant. */
export function href(page, state = {}) {
  const parameters = String(new URLSearchParams(Object.entries(state).filter(([, value]) => value != null)));
  return `#${page}${parameters && `?${parameters}`}`;
}

/** This page with its state, for a tenant. */
export function tenantHref(tenant) {
  const { page, state } = place();
  return `${location.pathname}?${new URLSearchParams({ tenant })}${href(page, { ...state, tenant: null })}`;
}

export function usePlace() {
  const [, redraw] = useReducer((turn) => turn + 1, 0);
  useLayoutEffect(() => {
    addEventListener("hashchange", redraw);
    return () => removeEventListener("hashchange", redraw);
  }, []);
  return place();
}

/**
 * A page's state, as strings, and a function that changes some of it. Each change is a step of
 * Back, unless it is made with `{replace: true}`. Values that equal their defaults are not written.
 */
export function useAddress(defaults) {
  const { state } = usePlace();
  function change(changes, { replace = false } = {}) {
    const now = place();
    const kept = Object.entries({ ...now.state, ...changes }).filter(([key, value]) => value !== defaults[key]);
    const address = href(now.page, Object.fromEntries(kept));
    if (address === location.hash) return;
    history[replace ? "replaceState" : "pushState"](null, "", address);
    dispatchEvent(new Event("hashchange"));
  }
  return [Object.fromEntries(Object.entries(defaults).map(([key, value]) => [key, state[key] ?? value])), change];
}
