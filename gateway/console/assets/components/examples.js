// Examples that run as printed, at this address and for this tenant. Tests run every `Example`.

import { html } from "../core/html.js";

/** A shell command; or, with `policy`, lines for the policy file: at its end, or `under` a key of it. */
export const Example = ({ text, policy, under }) => html`
  <figure class="example">
    ${policy && html`<figcaption>${under ? html`In the policy, under <code>${under}:</code>` : "At the end of the policy"}</figcaption>`}
    <pre data-example=${policy ? "policy" : "shell"} data-under=${under}>${text}</pre>
  </figure>`;

const quoted = (word) => (/^[\w./-]+$/.test(word) ? word : `'${word.replaceAll("'", "'\\''")}'`);

function curl({ key_variable }, path, body) {
  const key = key_variable ? [`-H "Authorization: Bearer $${key_variable}"`] : [];
  return [`curl -sS ${location.origin}${path}`, ...key, `-d '${body}'`].join(" \\\n  ");
}

export function rankExample(tenant) {
  const product = (id, title) => `{"id": "${id}", ${JSON.stringify(tenant.text_field)}: "${title}"}`;
  return curl(tenant, "/v1/rank", `{"query": "red backpack", "candidates": [\n    ${product("sku-1", "Blue suitcase")},\n    ${product("sku-2", "Red backpack")}]}`);
}

/** A search, and a click on its answer. */
export const clickExample = (tenant) => `REQUEST_ID=$(${rankExample(tenant)} | cut -d '"' -f 4)\n${
  curl(tenant, "/v1/feedback", `{"events": [{"request_id": "'$REQUEST_ID'", "id": "sku-2", "type": "click"}]}`)}`;

/** A `rerank-gateway` command, for the server's own folders. An editor is not told those. */
export function commandExample({ name, folders }, ...words) {
  const options = Object.entries({ ...folders, tenant: name }).filter(([, value]) => value);
  return [["rerank-gateway", ...words.map(quoted)].join(" "), ...options.map(([option, value]) => `--${option} ${quoted(value)}`)].join(" \\\n  ");
}
