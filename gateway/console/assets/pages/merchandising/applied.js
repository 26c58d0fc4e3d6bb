// Beside the results: all that is pinned, hidden, boosted or buried for this search, wherever it ended up.

import { href } from "../../core/address.js";
import { plural } from "../../core/format.js";
import { html } from "../../core/html.js";
import { Button, Card } from "../../components/index.js";
import { reasonsOf } from "./curate.js";
import { nameOf, Picture } from "./parts.js";
import { useEditor } from "./store.js";
import { actionInWords, limitsInWords, reasonInWords, searchInWords } from "./wording.js";

const listed = (find) => href("merchandising", { tab: "curations", find });

export function Applied({ preview: { results, hidden, missing }, search, onRemove }) {
  const zone = useEditor().setup.time_zone;
  const acts = (list) => list.flatMap((result) => reasonsOf(result).map((reason) => ({ product: result.product, ...reason })));
  const curated = acts([...results, ...hidden]).filter(({ origin }) => origin === "curations");
  const removed = acts(hidden).filter(({ origin }) => origin !== "curations");
  const line = (product, note, button) => html`<li><${Picture} product=${product} /><span dir="auto">${nameOf(product)}<small>${note}</small></span>${button}</li>`;
  return html`
    <${Card} title="Curations for this search" class="stack applied">
      ${!curated.length && html`<p class="lead">None apply on this date. Pin, boost, bury or hide a product to add one.</p>`}
      <ul class="rows">${curated.map(({ product, written }) => line(product,
        [actionInWords(written), written.match === "contains" && `every search ${searchInWords(written)}`, limitsInWords(written, zone)].filter(Boolean).join(" · "),
        html`<${Button} kind="small plain" aria-label="Remove: ${actionInWords(written)}, ${nameOf(product)}" onClick=${() => onRemove(written)}>Remove<//>`))}</ul>
      ${missing.length > 0 && html`
        <h3>Pinned, but not found</h3>
        <p class="lead">Check these ids: ${missing.map((id, at) => [at > 0 && ", ", html`<a href=${listed(id)}>${id}</a>`])}</p>`}
      ${removed.length > 0 && html`<details><summary>${plural(removed.length, "product")} hidden by rules</summary>
        <ul class="rows">${removed.map((one) => line(one.product, reasonInWords(one)))}</ul></details>`}
      <a href=${listed(search.query || search.category)}>See those for other dates and locales</a>
    <//>`;
}
