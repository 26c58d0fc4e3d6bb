// The playground: a query, a shopper, products, and two pipelines.

import { useAddress } from "../core/address.js";
import { ask } from "../core/api.js";
import { html, useEffect, useRef, useState } from "../core/html.js";
import { useConsole, useLoad } from "../core/loading.js";
import { Button, Card, Empty, Form, Heading, Loaded, Select, TextField, useDraft } from "../components/index.js";
import { Comparison } from "./playground/comparison.js";
import { Origin } from "./playground/origin.js";
import { readKeptUpload, UploadDialog } from "./playground/upload.js";

export default { name: "playground", title: "Playground", View: Playground };

const DEMO_SEARCHES = [
  { query: "birthday gift for a teenager" },
  { query: "something to keep coffee hot" },
  { query: "red wine" },
  { query: "red backpack for school", context: "teenager; likes beauty and fashion", shopper: "age: 16\nbalance: 50" },
];
const INPUT_ORDER = { name: "", stages: [], free: true };
const PAYMENT_REQUIRED = 402;

function Playground() {
  const { tenant, check } = useConsole();
  const usual = tenant.has_source ? "source" : tenant.captures ? "capture" : "demo";
  const [address, go] = useAddress({
    query: null, context: "", locale: "", shopper: "", attributes: "", a: "", b: "default", products: usual, upload: "", read: "",
  });
  const state = { ...address, query: address.query ?? (address.products === "demo" ? DEMO_SEARCHES[0].query : null) };
  const [typed, type] = useDraft({
    query: state.query ?? "", context: state.context, locale: state.locale, shopper: state.shopper, attributes: state.attributes,
  });
  const [press, setPress] = useState(null);
  const [isUploading, setUploading] = useState(false);
  const pipelines = [INPUT_ORDER, ...tenant.pipelines];
  // One that the policy lacks is still asked for, so that the gateway's message names it.
  const chosen = [state.a, state.b].map((name) => pipelines.find((one) => one.name === name) ?? { name, stages: [], free: true, missing: true });

  // A press pays once, and only for the pipelines that were marked as paid when it was made.
  const outcome = useLoad((signal) => compare(state, chosen, press?.paysFor.splice(0) ?? [], signal), [JSON.stringify(state), press]);
  async function submit(changes) {
    const paysFor = chosen.filter(({ free }) => !free).map(({ name }) => name);
    await check();
    go({ ...typed, ...changes });
    type(changes);
    setPress({ paysFor });
  }
  const choose = (changes) => go({ ...typed, query: typed.query === (state.query ?? "") ? address.query : typed.query, ...changes });

  const results = useRef();
  useEffect(() => {
    if (press && results.current.getBoundingClientRect().top > 0.6 * innerHeight) results.current.scrollIntoView();
  }, [press, outcome.data]);

  const picker = (side, at) => html`
    <div class="picker">
      <span class="letter side-${at}" aria-hidden="true">${"AB"[at]}</span>
      <${Select} label="Pipeline ${"AB"[at]}" hideLabel value=${state[side]} onChange=${(name) => choose({ [side]: name })}
        options=${[...pipelines, ...(chosen[at].missing ? [chosen[at]] : [])].map(optionOf)} />
    </div>`;
  const field = (name, label, rest) => html`<${TextField} label=${label} value=${typed[name]} onChange=${(value) => type({ [name]: value })} ...${rest} />`;
  const origins = [
    (tenant.has_source || state.products === "source") && ["source", "The shop's own search"],
    ["capture", "The latest captured search"],
    ["demo", "The demo catalogue"],
    state.upload && ["upload", "Your upload"],
  ];
  const [hasShopper] = useState(Boolean(state.context || state.locale || state.shopper || state.attributes));
  return html`
    <${Heading} title="Playground" lead="See how two pipelines rank one search, and why. These runs never reach shoppers, experiments or learning." />
    <${Form} class="card ask" onSubmit=${() => submit({})}>
      <div class="search">
        ${field("query", "Query", { hideLabel: true, type: "search", placeholder: "What would a shopper type?" })}
        ${["a", "b"].map(picker)}
        <${Button} type="submit" kind="primary">Compare<//>
      </div>
      <${Suggestions} products=${state.products} onChoose=${submit} />
      <div class="extras">
        <div class="actions">
          <${Select} label="Products" inline value=${state.products} options=${origins.filter(Boolean)} onChange=${(products) => choose({ products })} />
          <${Button} kind="plain" onClick=${() => setUploading(true)}>Upload or paste<//>
        </div>
        <details open=${hasShopper}>
          <summary>Shopper and context</summary>
          <div class="fields">
            ${field("context", "What the shopper is like", { placeholder: "teenager; likes football" })}
            ${field("locale", "Locale", { placeholder: "en-GB" })}
            ${field("shopper", "Shopper's attributes", { rows: 2, placeholder: "age: 16\nbalance: 50" })}
            ${field("attributes", "Request's attributes", { rows: 2, placeholder: "page: search" })}
          </div>
        </details>
      </div>
    <//>
    <p class="unseen" role="status">${outcome.data?.sides && !outcome.busy && `Compared for ${outcome.data.search.request.query}`}</p>
    <div class="results" ref=${results}>
      <${Loaded} of=${outcome}>${({ waiting, search, sides }) => (waiting
        ? html`<${Card}><${Empty} ...${waiting} /><//>`
        : html`<${Origin} search=${search} wanted=${state.products} /><${Comparison} search=${search} sides=${sides} />`)}<//>
    </div>
    ${isUploading && html`<${UploadDialog} upload=${state.upload} read=${state.read} onClose=${() => setUploading(false)}
      onUse=${(upload) => (setUploading(false), choose({ query: typed.query, ...upload, products: "upload" }))} />`}`;
}

const optionOf = ({ name, free, missing }) => [name, name ? name + (missing ? " (not in the policy)" : free ? "" : " (paid)") : "input order"];

function Suggestions({ products, onChoose }) {
  const isReal = products === "source" || products === "capture";
  const captured = useLoad((signal) => (isReal ? ask("captured-queries", {}, { signal }) : []), [isReal]);
  const searches = products === "demo" ? DEMO_SEARCHES : (captured.data ?? []).map((query) => ({ query }));
  return searches.length > 0 && html`
    <div class="suggestions">
      <span>Try</span>${searches.map((search) => html`<${Button} onClick=${() => onChoose(search)}>${search.query}<//>`)}
    </div>`;
}

const UNASKED = {
  title: "Press Compare when you are ready",
  advice: "One of these pipelines calls a paid provider, so it does not run by itself. Each run counts against the budgets.",
};

async function compare(state, pipelines, paysFor, signal) {
  if (state.query === null) return { waiting: { title: "Type a query", advice: "Then press Compare. Leave it blank to see a page with no query." } };
  if (pipelines.some(({ name, free }) => !free && !paysFor.includes(name))) return { waiting: UNASKED };
  const upload = state.products === "upload" ? await readKeptUpload(state.upload, state.read, signal) : null;
  const own = upload && { candidates: upload.candidates, title_field: upload.title_field, retrieve: upload.chosen.retrieve };
  const search = await ask("search", {}, { body: { ...state, ...own }, signal });
  const sides = [];
  for (const pipeline of pipelines) { // One after the other, so that neither slows the other down.
    const body = { ...search.request, pipeline: pipeline.name || null };
    try {
      sides.push({ pipeline, answer: await ask("rank", { spend: paysFor.includes(pipeline.name) }, { body, signal }) });
    } catch (error) {
      if (error.status === PAYMENT_REQUIRED) return { waiting: UNASKED };
      if (error.status !== 400) throw error;
      sides.push({ pipeline, error });
    }
  }
  return { search: { ...search, filename: upload?.filename }, sides };
}
