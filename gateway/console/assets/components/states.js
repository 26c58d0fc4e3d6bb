// Loading, failing and being empty.

import { html } from "../core/html.js";
import { useConsole } from "../core/loading.js";
import { Button, Notice, prose } from "./basics.js";

export const Loading = () => html`<p class="loading" role="status">Loading…</p>`;

export const Failure = ({ error, onRetry, children }) => html`
  <${Notice} tone="bad" action=${onRetry && html`<${Button} kind="small" onClick=${() => onRetry()}>Try again<//>`}>
    ${prose(error.message)}${children}
  <//>`;

/** Its children are an `Example`, or a button. */
export const Empty = ({ title, advice, children }) =>
  html`<div class="empty"><strong>${title}</strong>${advice && html`<p>${prose(advice)}</p>`}${children}</div>`;

/** Shows the outcome `of` a `useLoad`. Its child is a function from the data to what to draw. */
export function Loaded({ of: { data, error, busy }, children: draw, class: layout = "stack" }) {
  const { refresh, outage } = useConsole();
  if (error) return !(outage && error.status === 0) && html`<${Failure} error=${error} onRetry=${refresh} />`;
  if (data === undefined) return html`<${Loading} />`;
  return html`<div class=${layout} aria-busy=${busy ? "true" : null}>${draw(data)}</div>`;
}

export const RefreshButton = () => html`<${Button} onClick=${useConsole().refresh}>Refresh<//>`;
