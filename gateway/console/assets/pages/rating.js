// People grade a query's results, one key for each. Every grade is saved as it is given.

import { href, useAddress } from "../core/address.js";
import { ask } from "../core/api.js";
import { count, plural } from "../core/format.js";
import { html, useLayoutEffect, useRef, useState } from "../core/html.js";
import { useConsole, useLoad } from "../core/loading.js";
import {
  Button, Card, Chip, commandExample, Empty, Example, ExportButton, Failure, Form, Heading, Loaded, Meter, Notice, TextField, useDraft,
} from "../components/index.js";

export default { name: "rating", title: "Rating", View: Rating };

const GRADES = [
  ["Irrelevant", "Nothing to do with the query"],
  ["Related", "Belongs with it, as an accessory does"],
  ["Close", "Misses something, yet could serve"],
  ["Exact", "All that the query asks for"],
];
const STEPS = { ArrowDown: 1, j: 1, ArrowUp: -1, k: -1 };

function Rating() {
  const [{ query, locale }, go] = useAddress({ query: "", locale: "" });
  const [draft, edit] = useDraft({ query, locale });
  const [saves, setSaves] = useState(0);
  const lists = useLoad((signal) => ask("rating/queries", {}, { signal }), [saves]);
  const results = useLoad(async (signal) => query.trim()
    ? { ...await ask("rating/results", {}, { body: { query, locale }, signal }), query, locale, loaded: performance.now() }
    : null, [query, locale]);
  const [draws, setDraws] = useState(0);
  const drawn = useLoad((signal) => ask("rating/suggestions", {}, { signal }), [draws]).data ?? [];
  const isOpen = (one) => one.query !== query && !lists.data?.rated.some((done) => done.query.toLowerCase() === one.query);
  const suggested = drawn.filter(isOpen);
  const next = drawn.slice(drawn.findIndex((one) => one.query === query) + 1).find(isOpen) ?? suggested[0];
  // Drawing reads the log, so it is done again only when the list has run out.
  useLayoutEffect(() => void (drawn.length && !suggested.length && setDraws(draws + 1)), [suggested.length]);
  const toNext = next && (() => go({ query: next.query, locale: "" }));
  return html`
    <${Heading} title="Rating" lead="Say how well each result answers the query. Your grades count before a model's.">
      ${query && html`<a class="button" href=${href("query", { query })}>This query's figures</a>`}
    <//>
    <div class="rating">
      <div class="stack">
        <${Card}><${Form} class="rating-search" onSubmit=${() => go(draft)}>
          <${TextField} label="Query" value=${draft.query} onChange=${(typed) => edit({ query: typed })} />
          <${TextField} label="Locale" placeholder="any" value=${draft.locale} onChange=${(typed) => edit({ locale: typed })} />
          <${Button} kind="primary" type="submit">Show results<//>
        <//><//>
        <${Loaded} of=${results}>${(found) => (found?.items.length
          ? html`<${Results} key=${found.loaded} ...${found} stale=${results.busy} toNext=${toNext} onSaved=${() => setSaves((n) => n + 1)} />`
          : html`<${Card}>${nothing(found, toNext)}<//>`)}<//>
      </div>
      <${Loaded} of=${{ ...lists, busy: false }}>${(data) => html`<${Queries} ...${data} suggested=${suggested} />`}<//>
    </div>`;
}

function nothing(found, toNext) {
  const start = toNext && html`<${Button} onClick=${toNext}>Take a query from the log<//>`;
  if (!found) return html`<${Empty} title="Choose a query" advice="Its top results from each pipeline are shown together, in a mixed order.">${start}<//>`;
  return found.origin
    ? html`<${Empty} title="The search finds nothing for this query">${start}<//>`
    : html`<${Empty} title="No results are known for this query"
        advice=${"They come from the policy's `source`, or from a search that `log.capture` has kept."}>${start}<//>`;
}

/** Saves go out one at a time, in order, so that the last key pressed is what is stored. */
function useGrades({ query, locale, items, onSaved }) {
  const [grades, setGrades] = useState(() => new Map(items.map(({ id, grade }) => [id, grade])));
  const [{ waiting, error, failed }, show] = useState({ waiting: 0, failed: [] });
  const saving = useRef({ queue: Promise.resolve(), waiting: 0, failed: new Map() }).current;
  const report = () => show({ waiting: saving.waiting, error: saving.error, failed: [...saving.failed] });

  function give(item, grade) {
    setGrades((old) => new Map(old).set(item.id, grade));
    saving.waiting += 1;
    report();
    saving.queue = saving.queue.then(async () => {
      try {
        await ask("rating/grade", {}, { body: { query, locale, item_id: item.id, position: item.position, fields: item.fields, grade } });
        saving.failed.delete(item);
        saving.changed = true;
      } catch (failure) {
        saving.error = failure;
        saving.failed.set(item, grade);
      }
      saving.waiting -= 1;
      report();
    });
  }

  // The list of rated queries is loaded again after a pause, not for each grade.
  useLayoutEffect(() => {
    const timer = !waiting && saving.changed && setTimeout(onSaved, 1_000);
    return () => clearTimeout(timer);
  }, [waiting]);
  useLayoutEffect(() => {
    const hold = (event) => (saving.waiting || saving.failed.size) && event.preventDefault();
    addEventListener("beforeunload", hold);
    return () => (removeEventListener("beforeunload", hold), saving.queue.then(() => saving.changed && onSaved()));
  }, []);
  return { grades, give, waiting, error, failed };
}

function Results(props) {
  const { query, items, warnings, stale, toNext } = props;
  const { grades, give, waiting, error, failed } = useGrades(props);
  const [current, setCurrent] = useState(() => Math.max(items.findIndex(({ grade }) => grade == null), 0));
  const list = useRef();
  const rated = items.filter(({ id }) => grades.get(id) != null).length;

  function moveTo(at) {
    const row = list.current.children[at];
    row?.focus({ preventScroll: true });
    row?.scrollIntoView({ block: "nearest" });
  }
  useLayoutEffect(() => moveTo(current), []);

  function onKey(event, at) {
    if (event.ctrlKey || event.metaKey || event.altKey || stale) return;
    // By the key's place too, since on some layouts digits need Shift.
    const digit = /^[0-3]$/.test(event.key) ? event.key : event.code.match(/^Digit([0-3])$/)?.[1];
    if (digit) {
      if (event.repeat) return;
      give(items[at], Number(digit));
      moveTo(at + 1);
    } else if (event.key in STEPS) moveTo(at + STEPS[event.key]);
    else if (["Backspace", "Delete"].includes(event.key)) give(items[at], null);
    else if (event.key === "n" && toNext && !failed.length) toNext();
    else return;
    event.preventDefault();
  }

  return html`
    ${warnings.map((warning) => html`<${Notice} tone="warn">${warning}<//>`)}
    <${Card} class="rating-results">
      <div class="rating-progress">
        <div class="toolbar">
          <h2 dir="auto">${query}</h2>
          <span role="status">${count(rated)} of ${count(items.length)} rated${waiting ? ", saving…" : failed.length ? ", not saved" : ""}</span>
          ${toNext && html`<${Button} kind=${rated === items.length ? "primary" : "small"} onClick=${toNext}>Next query<//>`}
        </div>
        <${Meter} share=${rated / items.length} tone=${rated === items.length ? "good" : ""} />
        ${failed.length > 0 && html`<${Failure} error=${new Error(`${plural(failed.length, "grade")} could not be saved. ${error.message}`)}
          onRetry=${() => failed.forEach(([item, grade]) => give(item, grade))} />`}
      </div>
      <p class="lead rating-keys"><kbd>0</kbd> to <kbd>3</kbd> grade and go on, <kbd>↑</kbd> <kbd>↓</kbd> move, <kbd>Backspace</kbd> clears, <kbd>n</kbd> takes the next query.</p>
      <ol ref=${list} aria-label="Results">
        ${items.map((item, at) => html`
          <li key=${item.id} tabindex=${at === current ? 0 : -1} onfocusin=${() => setCurrent(at)} onKeyDown=${(event) => onKey(event, at)}>
            <${Product} ...${item} />
            <div class="grades" role="group" aria-label=${`Grade of ${item.title}`}>
              ${GRADES.map(([name, meaning], grade) => html`
                <${Button} title=${meaning} tabindex=${at === current ? 0 : -1} aria-pressed=${String(grades.get(item.id) === grade)}
                  onClick=${() => stale || give(item, grades.get(item.id) === grade ? null : grade)}><b>${grade}</b> ${name}<//>`)}
            </div>
          </li>`)}
      </ol>
    <//>`;
}

function Product({ title, fields, picture }) {
  const details = Object.entries(fields).filter(([, text]) => text !== title);
  return html`
    <div class="rated-product">
      ${picture && html`<img src=${picture} alt="" loading="lazy" referrerpolicy="no-referrer" />`}
      <div>
        <b dir="auto">${title}</b>
        ${details.map(([name, text]) => html`<p dir="auto"><small>${name}</small> ${text}</p>`)}
      </div>
    </div>`;
}

function Queries({ suggested, rated, ratings, queries }) {
  const { tenant, editor } = useConsole();
  const row = ({ query, locale }, note) =>
    html`<li><a href=${href("rating", { query, locale: locale || null })} dir="auto">${query}${locale && ` (${locale})`}</a>${note}</li>`;
  return html`
    <${Card} title="Grades">
      <dl class="rating-scale">${GRADES.map(([name, meaning], grade) => html`<dt>${grade} ${name}</dt><dd>${meaning}</dd>`)}</dl>
    <//>
    ${suggested.length > 0 && html`<${Card} title="To rate" lead="From across the log.">
      <ul class="rating-queries">${suggested.map((one) => row(one, html`<${Chip}>${one.segment}<//>`))}</ul>
    <//>`}
    ${ratings > 0 && html`<${Card} title="Rated" lead=${`${plural(ratings, "grade")} for ${plural(queries, "query", "queries")}.`}>
      <ul class="rating-queries">${rated.map((one) => row(one, html`<small>${count(one.ratings)}</small>`))}</ul>
      <${ExportButton} filename="ratings.csv" path="rating/sheet" />
      ${!editor && html`<${Example} text=${commandExample(tenant, "judge", "--out", "labels.jsonl")} />`}
    <//>`}`;
}
