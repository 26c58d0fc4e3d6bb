// The search that is being arranged, the campaign that changes belong to, and whom the preview is for.

import { href, useAddress } from "../../core/address.js";
import { html, useState } from "../../core/html.js";
import { Button, Card, Empty, Form, useDraft } from "../../components/index.js";
import { Suggesting } from "./parts.js";
import { Preview } from "./preview.js";
import { AudienceDialog, ScopeDialog } from "./scope.js";
import { useEditor } from "./store.js";
import { timeInWords } from "./times.js";
import { limitsInWords } from "./wording.js";

const DEMO_QUERIES = ["backpack", "coffee mug", "gift"];
const NO_AUDIENCE = { at: "", locale: "", shopper: "", context: "", user: "" };
const NO_SCOPE = { campaign: "", from: "", until: "", only: "", match: "" };

export function Results() {
  const { setup } = useEditor();
  const [search] = useAddress({ query: "", category: "" });
  const [audience] = useAddress(NO_AUDIENCE);
  const [{ only, ...limits }] = useAddress(NO_SCOPE);
  const [, go] = useAddress({ ...NO_AUDIENCE, ...NO_SCOPE, query: "", category: "" });
  const [typed, setTyped] = useDraft(search);
  const [dialog, setDialog] = useState(null);
  const [scope, zone, close] = [{ ...limits, locale: only }, setup.time_zone, () => setDialog(null)];

  const setScope = ({ locale, ...rest }, at) => go({ ...rest, only: locale, at, locale: locale || audience.locale });
  const scoped = [limitsInWords(scope, zone), scope.match && "longer searches too"].filter(Boolean).join(" · ");
  const previewed = [audience.at && timeInWords(audience.at, zone), audience.locale, audience.shopper, audience.context, audience.user].filter(Boolean).join(" · ");
  const offer = (key, values) => values.slice(0, 8).map((value) => html`<${Button} kind="small" onClick=${() => go({ [key]: value })}>${value}<//>`);
  return html`
    <${Card} class="stack">
      <${Form} class="bar" role="search" onSubmit=${() => go({ query: typed.query.trim(), category: typed.category.trim() })}>
        <${Suggesting} label="Search" type="search" maxlength="200" placeholder="What a shopper types" values=${setup.queries} value=${typed.query} onChange=${(query) => setTyped({ query })} />
        <${Suggesting} label="Category" placeholder="Any" values=${setup.categories} value=${typed.category} onChange=${(category) => setTyped({ category })} />
        <${Button} type="submit">Show results<//>
        ${search.query && html`<a class="button" href=${href("query", { query: search.query })}>This query's figures</a>`}
      <//>
      <div class="pair">
        <${Setting} label="Changes apply" value=${scoped} otherwise="always, in every locale" change="Schedule…" clear="Leave the campaign"
          onOpen=${() => setDialog("scope")} onClear=${() => go(NO_SCOPE)} />
        <${Setting} label="Previewing" value=${previewed} otherwise="now, for any shopper" change="Preview as…" clear="Reset the preview"
          onOpen=${() => setDialog("audience")} onClear=${() => go(NO_AUDIENCE)} />
      </div>
    <//>
    ${search.query || search.category ? html`<${Preview} key=${JSON.stringify(search)} ...${{ search, audience, scope }} />` : html`
      <${Card}><${Empty} title="Type a search, or pick a category" advice="You will see its results as shoppers do, and can drag them into place.">
        <div class="actions offers">${offer("query", setup.queries.length || setup.has_source ? setup.queries : DEMO_QUERIES)}</div>
        ${setup.categories.length > 0 && html`<div class="actions offers"><small>Categories</small>${offer("category", setup.categories)}</div>`}
      <//><//>`}
    ${dialog === "scope" && html`<${ScopeDialog} scope=${scope} onChange=${setScope} onClose=${close} />`}
    ${dialog === "audience" && html`<${AudienceDialog} audience=${audience} onChange=${go} onClose=${close} />`}`;
}

const Setting = ({ label, value, otherwise, change, clear, onOpen, onClear }) => html`
  <div class="actions">
    <span><small>${label}</small> ${value ? html`<b>${value}</b>` : otherwise}</span>
    <${Button} kind="small" onClick=${onOpen}>${change}<//>
    ${value && html`<${Button} kind="small plain" aria-label="Clear: ${clear}" onClick=${onClear}>Clear<//>`}
  </div>`;
