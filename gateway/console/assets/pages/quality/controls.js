// The controls that the report pages share.

import { percent, plural } from "../../core/format.js";
import { html } from "../../core/html.js";
import { Button, Form, Select, TextField, useDraft } from "../../components/index.js";

export const valueName = (value) => value ?? "not given";

/** Lists the dimensions on offer, and the one in the address even if it is not. */
export const Breakdown = ({ offered = [], value, onChange }) => html`
  <${Select} label="Break down by" inline value=${value} onChange=${onChange}
    options=${[["", "Nothing"], ...new Set([...offered, value].filter(Boolean))]} />`;

export function QuerySearch({ query, onSubmit }) {
  const [typed, type] = useDraft({ query });
  return html`
    <${Form} class="inline" role="search" onSubmit=${() => onSubmit(typed.query)}>
      <${TextField} label="Look up a query" hideLabel placeholder="Look up a query" required value=${typed.query} onChange=${(value) => type({ query: value })} />
      <${Button} type="submit">Open<//>
    <//>`;
}

/** The share with a click, which leaves out days with an outage in feedback. */
export function clickTile({ searches, clicked, measured, click_rate }) {
  const basis = measured ? `of ${plural(measured, "search", "searches")} on days with feedback` : "Feedback is missing";
  return ["With a click", percent(click_rate), measured < searches ? basis : plural(clicked, "search", "searches")];
}
