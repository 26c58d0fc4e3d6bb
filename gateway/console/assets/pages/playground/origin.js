// Where a search's candidates came from, what was left out, and how its attributes were read.

import { count, moment, plural, sentence } from "../../core/format.js";
import { html } from "../../core/html.js";
import { useConsole } from "../../core/loading.js";
import { Chip, Notice } from "../../components/index.js";

export function Origin({ search, wanted }) {
  const { tenant } = useConsole();
  const { origin, request, unread_attributes: unread } = search;
  const attributes = [...Object.entries(request.user.attributes), ...Object.entries(request.attributes)];
  return html`
    ${origin.kind === "demo" && ["source", "capture"].includes(wanted) && html`<${Notice} tone="warn">${
      `No search for this query was captured, so these are the demo catalogue's products.${
        tenant.captures ? "" : " To capture some, set `log.capture` in the policy."}`}<//>`}
    ${origin.warnings.map((warning) => html`<${Notice} tone="warn">${sentence(warning)}<//>`)}
    <div class="origin">
      <p>${account(search)}${origin.pinned > 0 && ` ${plural(origin.pinned, "pinned product was", "pinned products were")} added.`}</p>
      ${attributes.length > 0 && html`<p class="attributes">Attributes as read:${" "}${attributes.map(([name, value]) => html`
        <${Chip} tone=${unread.includes(name) ? "warn" : ""}>${name} = ${JSON.stringify(value)}${unread.includes(name) && " (not in the policy)"}<//>`)}</p>`}
    </div>`;
}

function account({ origin: { kind, total, matching, captured_at, pinned }, request: { candidates, query, locale }, filename }) {
  if (kind === "source") return `The shop's own search found ${plural(total, "product")}.`;
  if (kind === "capture") return `The ${plural(total, "candidate")} of the search captured on ${moment(1000 * captured_at)} UTC${locale ? `, ranked in the locale ${locale}` : ""}.`;
  const whole = `${plural(total, "product")} in ${filename ? `“${filename}”` : "the demo catalogue"}`;
  if (matching === undefined) return `The ${whole}, in their own order.`;
  const found = query.trim() ? `A keyword search matched ${count(matching)} of the ${whole}.` : `There are ${whole}.`;
  const rest = total - candidates.length;
  return rest
    ? `${found} The first ${count(candidates.length - pinned)} went to the pipelines; the other ${count(rest)} were not scored.`
    : `${found} All went to the pipelines${matching ? ", the matches first" : ""}.`;
}
