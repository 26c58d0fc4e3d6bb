// One query: its trend, what was shown and clicked, its curations, related queries, and ways to fix it.

import { href, useAddress } from "../core/address.js";
import { ask } from "../core/api.js";
import { compact, count, day, DAY_MS, decimal, percent, plural } from "../core/format.js";
import { html } from "../core/html.js";
import { useConsole, useLoad } from "../core/loading.js";
import { Card, ChartCard, Chip, Empty, Heading, Loaded, Notice, QueryLink, RefreshButton, Table, Tiles } from "../components/index.js";
import { Breakdown, clickTile, QuerySearch, valueName } from "./quality/controls.js";

export default { name: "query", title: "Query", View: Query, unlisted: true };

const STEPS = [["playground", "Try it in the playground"], ["merchandising", "Pin or hide products"], ["rating", "Rate its results"]];
const STATUS_TONES = { live: "good", scheduled: "accent", ended: "" };

function Query() {
  const [state, go] = useAddress({ query: null, by: "", value: "" });
  const search = html`<${QuerySearch} query=${state.query ?? ""} onSubmit=${(query) => go({ query })} />`;
  return state.query == null
    ? html`<${Heading} title="Query" lead="Type a query to see how it does.">${search}<//>`
    : html`<${OneQuery} key=${state.query} state=${state} go=${go} search=${search} />`;
}

function OneQuery({ state, go, search }) {
  const { pages } = useConsole();
  const { query, by, value } = state;
  const figures = useLoad((signal) => Promise.all([ask("query", {}, { body: state, signal }), ask("versions", {}, { signal })]), [by, value]);
  const isNarrowed = Boolean(by && value);
  const locale = isNarrowed && by === "locale" ? value : null;
  return html`
    <${Heading} title=${query.trim() ? html`“<bdi>${query}</bdi>”` : "Searches with no query"}
      lead=${isNarrowed ? html`Only where ${by} is <b>${value}</b>. <a href=${href("query", { query, by })}>Show all of its searches</a>` : "First pages, without a shopper's repeats within a day."}>
      ${search}
      <${Breakdown} offered=${figures.data?.[0].report.dimensions} value=${by} onChange=${(chosen) => go({ by: chosen, value: "" })} />
      <${RefreshButton} />
    <//>
    <p class="actions steps">
      ${STEPS.filter(([page]) => pages.some(({ name }) => name === page)).map(([page, text]) =>
        html`<a class="button" href=${href(page, { query, locale })}>${text}</a>`)}
    </p>
    <${Loaded} of=${figures}>${([data, versions]) => html`<${Figures} ...${data} versions=${versions} state=${state} />`}<//>`;
}

function Figures({ report, curations, learned, sharing_a_word, versions, state }) {
  const { tenant } = useConsole();
  const ids = [...new Set([...report.items, ...curations].map(({ id }) => id))];
  const hasTitles = tenant.has_source || tenant.captures;
  // The page does not wait for titles, since the shop's own search may be slow.
  const named = useLoad((signal) => (hasTitles && ids.length ? ask("query/titles", {}, { body: { ...state, ids }, signal }) : null), [ids.join()]);
  const titles = new Map(named.data?.titles);
  const product = (id) => (titles.has(id) ? html`<bdi>${titles.get(id)}</bdi> <small>${id}</small>` : id);
  const failure = named.error?.message ?? named.data?.failure;
  return html`
    ${report.searches ? [totals(report), trend(report, versions)] : html`
      <${Card}><${Empty} title="No such search is in the log" advice="Private requests and playground runs are never logged." /><//>`}
    ${report.by && byValue(report)}
    ${report.searches > 0 && html`
      <${Card} title="What was shown and clicked" aria-label="What was shown and clicked"
        lead="From ${plural(report.items_from, "recent search", "recent searches")}.${hasTitles ? "" : " For titles, give the policy a `source` or `log.capture`."}">
        ${failure && html`<${Notice} tone="warn">${`Titles could not be fetched. ${failure}`}<//>`}
        ${shown(report, product)}
      <//>`}
    <div class="pair">
      <${Card} title="Curations" aria-label="Curations">${curated(curations, product)}<//>
      <${Card} title="Related queries" aria-label="Related queries">${related(learned, sharing_a_word)}<//>
    </div>`;
}

function totals(report) {
  const { searches, empty, ndcg, days } = report;
  const own = days.filter((one) => one.searches);
  const unanswered = own.filter((one) => !one.has_feedback).reduce((sum, one) => sum + one.searches, 0);
  return html`
    ${unanswered > 0 && html`<${Notice}>${`Feedback is missing for all or part of the days of ${plural(unanswered, "search", "searches")}. The chart of clicks leaves those days out.`}<//>`}
    <${Tiles} figures=${[
      ["Searches", count(searches), `${day(own[0].day)} to ${day(own.at(-1).day)}`],
      clickTile(report),
      ["Click nDCG", decimal(ndcg), "1 means the chosen items came first"],
      ["No results", percent(empty / searches), plural(empty, "search", "searches")],
    ]} />`;
}

function trend({ days }, versions) {
  const [first, last] = [days[0], days.at(-1)].map((one) => Date.parse(one.day));
  const times = Array.from({ length: (last - first) / DAY_MS + 1 }, (_, at) => first + at * DAY_MS);
  const byTime = new Map(days.map((one) => [Date.parse(one.day), one]));
  const axis = {
    times, formatTime: day, unfinished: last + DAY_MS > Date.now(),
    versions: versions.filter(({ live_from }) => Date.parse(live_from) < last + DAY_MS),
  };
  const over = (kind, name, colour, read) => ({ kind, name, colour: `var(--${colour})`, values: times.map((time) => read(byTime.get(time))) });
  const judged = (read) => (one) => (one?.has_feedback && one.searches ? read(one) : null);
  return html`
    <div class="pair">
      <${ChartCard} title="Searches by day" format=${compact} ...${axis} series=${[
        over("bar", "Searches", "accent", (one) => one?.searches ?? 0), over("bar", "No results", "amber", (one) => one?.empty ?? 0)]} />
      <${ChartCard} title="Clicks by day" format=${decimal} range=${[0, 1]} ...${axis} series=${[
        over("line", "Share with a click", "accent", judged((one) => one.clicked / one.searches)), over("line", "Click nDCG", "teal", judged((one) => one.ndcg))]} />
    </div>`;
}

function byValue({ query, by, groups }) {
  const rows = groups.map((one) => [
    one.value == null ? valueName(one.value) : html`<a href=${href("query", { query, by, value: one.value })}>${one.value}</a>`,
    count(one.searches), percent(one.click_rate), decimal(one.ndcg), percent(one.empty / one.searches),
  ]);
  return rows.length > 0 && html`
    <${Card} title="By ${by}"><${Table} header=${["Value", "Searches", "With a click", "Click nDCG", "No results"]} rows=${rows} /><//>`;
}

function shown({ items, items_from }, product) {
  if (!items.length) {
    return items_from
      ? html`<${Empty} title="Nothing was shown" advice="No candidates were sent, or rules hid them all." />`
      : html`<${Empty} title="None of its latest searches is of this kind" />`;
  }
  const rows = items.map((one) =>
    [product(one.id), one.position.toFixed(1), count(one.impressions), count(one.clicks), count(one.carts), count(one.purchases)]);
  return html`<div class="long"><${Table} header=${["Product", "Mean position", "Shown", "Clicked", "Carts", "Purchases"]} rows=${rows} /></div>`;
}

function curated(curations, product) {
  if (!curations.length) return html`<${Empty} title="None" advice="No curation names this query. The playground shows what the policy's rules do to it." />`;
  const rows = curations.map((one) => {
    const limits = [
      one.match && `any query with “${one.query}”`, one.locale, one.category && `in ${one.category}`,
      one.from && `from ${one.from}`, one.until && `until ${one.until}`, one.campaign && `campaign ${one.campaign}`, one.source,
    ];
    return [
      [product(one.id), html`<small class="below">${limits.filter(Boolean).join(" · ")}</small>`],
      `${one.action}${one.position ? ` at ${one.position}` : one.by ? ` × ${one.by}` : ""}`,
      html`<${Chip} tone=${STATUS_TONES[one.status]}>${one.status}<//>`,
    ];
  });
  return html`<div class="long"><${Table} header=${["Product", "Action", "Status"]} rows=${rows} texts=${3} /></div>`;
}

function related(learned, sharing) {
  const lists = [["Shoppers also try", learned], ["Common queries with a word of it", sharing.filter((one) => !learned.includes(one))]]
    .filter(([, queries]) => queries.length);
  return lists.length
    ? lists.map(([lead, queries]) => html`
        <p class="lead after">${lead}</p><ul class="links">${queries.map((query) => html`<li><${QueryLink} query=${query} /></li>`)}</ul>`)
    : html`<${Empty} title="None" advice="No common query shares a word with it, and no expansion model links it to another." />`;
}
