// The small parts. A `tone` is "good", "warn", "bad" or "accent".

import { href, useAddress } from "../core/address.js";
import { html, useEffect } from "../core/html.js";

/** The gateway's messages put code between backticks. */
export const prose = (text) => text.split("`").map((part, at) => (at % 2 ? html`<code>${part}</code>` : part));

/** A page's title. Its children are the page's controls. */
export const Heading = ({ title, lead, children }) =>
  html`<div class="heading"><div><h1>${title}</h1><p>${lead}</p></div>${children}</div>`;

export const Card = ({ title, lead, children, class: extra = "", ...rest }) => html`
  <section class="card ${extra}" ...${rest}>
    ${title && html`<h2>${title}</h2>`}${lead && html`<p class="lead">${prose(lead)}</p>`}${children}
  </section>`;

/** Scrolls to a `Section`, and gives it the focus. */
export function reveal(name) {
  const section = document.getElementById(`section-${name}`);
  section?.scrollIntoView();
  section?.focus({ preventScroll: true });
}

/** A card that a link leads to, with `show` set to its `name`. */
export function Section({ name, ...card }) {
  const [{ show }] = useAddress({ show: "" });
  useEffect(() => void (show === name && reveal(name)), [show]);
  return html`<${Card} id="section-${name}" tabindex="-1" aria-label=${card.title} ...${card} />`;
}

/** `kind` is "primary", "plain" or "small". While `busy` it keeps the focus, which `disabled` would lose. */
export const Button = ({ kind, busy, type = "button", ...rest }) =>
  html`<button type=${type} class=${kind} aria-disabled=${busy ? "true" : null} ...${rest} />`;

export const Chip = ({ tone = "", children }) => html`<span class="chip ${tone}">${children}</span>`;

/** `action` is a button or a link, at its end. */
export const Notice = ({ tone = "", role = tone === "bad" ? "alert" : null, action, children }) => html`
  <div class="notice ${tone}" role=${role}><div>${typeof children === "string" ? prose(children) : children}</div>${action}</div>`;

/** Each figure is a label, a value and a note. */
export const Tiles = ({ figures }) => html`
  <dl class="tiles">
    ${figures.map(([label, value, note]) => html`<div><dt>${label}</dt><dd><b>${value}</b><span>${note}</span></dd></div>`)}
  </dl>`;

export const Meter = ({ share, tone = "" }) => html`
  <span class="meter ${tone}" aria-hidden="true"><span style="width: ${100 * Math.min(Math.max(share, 0), 1)}%" /></span>`;

/** A query, wherever it is listed. It leads to the query's own page. */
export const QueryLink = ({ query, ...state }) =>
  html`<a href=${href("query", { query, ...state })} dir="auto">${query.trim() ? query : "(no query)"}</a>`;
