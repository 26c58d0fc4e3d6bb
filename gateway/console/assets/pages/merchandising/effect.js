// How many captured searches the draft would change, and the largest changes.

import { ask } from "../../core/api.js";
import { count, percent, plural } from "../../core/format.js";
import { html, useState } from "../../core/html.js";
import { useLoad } from "../../core/loading.js";
import { Chip, Loaded, Notice } from "../../components/index.js";
import { newRows } from "./draft.js";
import { nameOf, Picture, TimeField } from "./parts.js";
import { useEditor } from "./store.js";
import { localTime, momentOf, timeInWords } from "./times.js";
import { searchInWords } from "./wording.js";

/** When the first of the draft's scheduled changes starts. Today they would seem to do nothing. */
function firstStart(draft, zone) {
  const starts = new Set([...newRows(draft), ...(draft.rules ?? [])].map(({ from }) => from).filter(Boolean));
  const [first] = [...starts].map((from) => [momentOf(from, zone), from]).filter(([at]) => at > Date.now()).sort(([one], [other]) => one - other);
  return first ? localTime(first[1], zone) : "";
}

export function Effect() {
  const { draft, setup: { time_zone: zone, captures } } = useEditor();
  const [at, setAt] = useState(() => firstStart(draft, zone));
  const effect = useLoad((signal) => (at && at < "2000" ? undefined : ask("merchandising/effect", {}, { body: { ...draft, at: at || null }, signal })), [draft, at]);
  return html`
    <${TimeField} label="On this date (empty for now)" timeLabel="Time" value=${at} onChange=${setAt} />
    <${Loaded} of=${effect}>${({ searches, changed, share, emptied, approximate, with_missing_pins, timed_out, largest }) => (!searches
      ? html`<${Notice}>${captures ? "No searches have been captured yet, so the effect is unknown." : "The effect is unknown, as no searches are captured. Ask an engineer to set `log.capture`."}<//>`
      : html`
        <p><b class="share">${percent(share)}</b> of searches change ${at ? `on ${timeInWords(at, zone)}` : "now"}: ${count(changed)} of the latest ${count(searches)}.
          ${timed_out && " There was no time to try more."}${approximate > 0 && ` For ${count(approximate)}, the order is an estimate.`}</p>
        ${emptied > 0 && html`<${Notice} tone="bad">${plural(emptied, "search", "searches")} would have no results at all.<//>`}
        ${with_missing_pins > 0 && html`<${Notice} tone="warn">
          In ${plural(with_missing_pins, "search", "searches")}, the shop's search did not find a product that you pin. It shows only if your shop fetches pinned products.<//>`}
        <div>${largest.map((change, place) => html`<${Change} ...${change} open=${place === 0} />`)}</div>`)}<//>`;
}

function Change({ before, after, searches, locale, open, ...search }) {
  const side = (title, products, others, tone, mark) => html`
    <div><small>${title}</small><ol class="rows">${products.slice(0, 10).map((product, at) => html`
      <li><small>${at + 1}</small><${Picture} product=${product} /><span dir="auto">${nameOf(product)}</span>
        ${!others.some(({ id }) => id === product.id) && html`<${Chip} tone=${tone}>${mark}<//>`}</li>`)}</ol></div>`;
  return html`
    <details class="change" open=${open}>
      <summary>${searchInWords(search) || "No search words"} <small>${locale} ${plural(searches, "search", "searches")}</small></summary>
      <div class="pair">${side("As published", before, after, "bad", "Leaves")}${side("With your draft", after, before, "good", "New")}</div>
    </details>`;
}
