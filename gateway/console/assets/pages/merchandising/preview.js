// One search as the draft would serve it, and what is done to its products.

import { ask } from "../../core/api.js";
import { html, useEffect, useRef, useState } from "../../core/html.js";
import { useAction, useLoad } from "../../core/loading.js";
import { Button, Card, Empty, Loaded, Notice } from "../../components/index.js";
import { Applied } from "./applied.js";
import { curator, reasonsOf } from "./curate.js";
import { Finder } from "./finder.js";
import { Grid } from "./grid.js";
import { Caveats, originInWords } from "./origin.js";
import { nameOf, Refusal } from "./parts.js";
import { ProductDialog } from "./product.js";
import { useEditor } from "./store.js";
import { reasonInWords } from "./wording.js";

const MOST_RESULTS = 1000;

export function Preview({ search, audience, scope }) {
  const { draft, products, remember } = useEditor();
  const { user, ...asked } = audience;
  const given = Object.fromEntries(Object.entries({ ...search, ...asked }).filter(([, value]) => value));
  const request = { ...draft, ...given, user: user ? { id: user } : {}, products, top_n: MOST_RESULTS };
  const run = async (extra, signal) => ({ ...(await ask("merchandising/preview", {}, { body: { ...request, ...extra }, signal })), draft });
  const loaded = useLoad((signal) => run({}, signal), [draft, products, JSON.stringify(audience)]);
  const [paid, setPaid] = useState(null);
  const pay = useAction(async () => setPaid({ instead: loaded.data, data: await run({ spend: true }) }));
  const preview = paid && paid.instead === loaded.data ? paid.data : loaded.data;
  const { act, waiting, outcome, error } = useCurating(!loaded.busy && preview, search, scope);
  const [dialog, setDialog] = useState(null);

  const pin = (product, position) => act({ product, position });
  const toggle = (product, action) => act({ product, action });
  const pinFound = (product, position) => (product.fields && remember(product), pin(product, position));
  return html`
    ${error && html`<div class="outcome"><${Refusal} error=${error} /></div>`}
    <div role="status" class=${outcome?.isWrong ? "outcome" : "unseen"}>${outcome && html`<${Notice} tone="warn">${outcome.text}<//>`}</div>
    <${Loaded} of=${{ ...loaded, busy: loaded.busy || waiting }}>${() => html`
      <${Caveats} ...${{ preview, scope, pay }} />
      <div class="workspace">
        <${Card} class="stack">
          <div class="toolbar"><h2>${originInWords(preview)}</h2><${Button} kind="small" onClick=${() => setDialog("finder")}>Find a product…<//></div>
          ${preview.results.length
            ? html`<${Grid} results=${preview.results} onPin=${pin} onToggle=${toggle} onOpen=${setDialog} />`
            : html`<${Empty} title="Shoppers get no results" advice="Find a product and pin it, to give them some." />`}
        <//>
        <${Applied} ...${{ preview, search }} onRemove=${(row) => act({ row })} />
      </div>`}<//>
    ${dialog === "finder" && html`<${Finder} onPin=${pinFound} onClose=${() => setDialog(null)} />`}
    ${dialog?.product && html`<${ProductDialog} result=${dialog} onPin=${pin} onClose=${() => setDialog(null)} />`}`;
}

/** Each action is worked out from the preview of the one before, so quick presses wait their turn. */
function useCurating(preview, search, scope) {
  const { draft, edit } = useEditor();
  const [queue, setQueue] = useState([]);
  const [outcome, setOutcome] = useState(null);
  const last = useRef(null);
  const apply = useAction(async (wish) => {
    const { pin, toggle, find } = curator(preview, search, scope);
    const { product, position, action, row } = wish;
    try {
      await edit(row ? [{ before: row }] : action ? toggle(product.id, action) : pin(product.id, position));
      last.current = product && { ...wish, was: find(product.id)?.position };
    } finally {
      setQueue((rest) => rest.filter((one) => one !== wish));
    }
  });
  useEffect(() => {
    if (preview?.draft !== draft || apply.busy) return;
    if (last.current) {
      setOutcome(outcomeOf(last.current, curator(preview, search, scope).find(last.current.product.id), preview));
      restoreFocus(last.current);
      last.current = null;
    }
    if (queue.length) apply.run(queue[0]);
  }, [preview, draft, queue, apply.busy]);
  return { act: (wish) => (setOutcome(null), setQueue((rest) => [...rest, wish])), waiting: queue.length > 0, outcome, error: apply.error };
}

/** What became of the product. Something else may have overruled the wish. */
function outcomeOf({ product, position, action }, result, { results }) {
  const [name, reasons] = [nameOf(product), reasonsOf(result)];
  const text = !result ? `${name} is not in these results.` : result.position ? `${name} is at position ${result.position}.` : `${name} is hidden.`;
  const missed = position && result?.position !== Math.min(position, results.length);
  const held = ["boost", "bury"].includes(action) && result?.pinned;
  if (!result || !(missed || held)) return { text, isWrong: Boolean(missed) };
  const rivals = held || !result.position ? reasons : [...reasons, ...reasonsOf(results[position - 1])];
  return { text: `${text} These apply: ${[...new Set(rivals.map(reasonInWords))].join("; ") || "nothing, on this date and in this locale"}.`, isWrong: true };
}

/** A product loses the focus when it moves. If it has gone, its successor gets it. */
function restoreFocus({ product, action, was }) {
  if (document.activeElement !== document.body) return;
  const places = [...document.querySelectorAll(".products > li")];
  const own = places.find(({ dataset }) => dataset.id === product.id);
  (own ?? places[was - 1] ?? places.at(-1))?.querySelector(own && action ? `[data-action=${action}]` : ".handle").focus({ preventScroll: true });
}
