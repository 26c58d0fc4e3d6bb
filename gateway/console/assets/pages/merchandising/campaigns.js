// Each campaign's impressions and clicks, and the pins whose product does not arrive.

import { href, useAddress } from "../../core/address.js";
import { ask } from "../../core/api.js";
import { compact, count, day, percent } from "../../core/format.js";
import { html } from "../../core/html.js";
import { useLoad } from "../../core/loading.js";
import { Button, Card, Chart, Empty, ExportButton, Loaded, RefreshButton, Select, Table } from "../../components/index.js";
import { useEditor } from "./store.js";

const DAY_MS = 86_400_000;
const PERIODS = [["7", "Last 7 days"], ["30", "Last 30 days"], ["90", "Last 90 days"], ["365", "Last year"]];
const COUNTERS = { searches: "Searches", impressions: "Impressions", clicks: "Clicks", carts: "Carts", purchases: "Purchases" };

export function Campaigns() {
  const { draft } = useEditor();
  const [{ days, chart }, go] = useAddress({ days: "30", chart: "" });
  const loaded = useLoad(async (signal) => {
    const report = await ask("merchandising/campaigns", { days }, { signal });
    const { campaigns, rules } = await ask("merchandising/curations", {}, { body: { ...draft, limit: 0 }, signal });
    const names = new Set([...report.campaigns.map(({ name }) => name), ...Object.keys(campaigns), ...rules.map(({ campaign }) => campaign).filter(Boolean)]);
    const rows = [...names].map((name, at) => ({ name, ...report.campaigns[at], curations: Object.hasOwn(campaigns, name) ? campaigns[name] : 0 }));
    return { rows, missing: report.missing_pins };
  }, [days, draft]);
  const figures = (row) => Object.keys(COUNTERS).map((key) => row[key] ?? 0);
  const cells = (row) => [
    row.last_day ? html`<${Button} kind="small plain" aria-label="${row.name}: show by day" onClick=${() => go({ chart: row.name })}>${row.name}<//>` : row.name,
    row.last_day ? `${day(row.first_day)} to ${day(row.last_day)}` : "Not shown in this period",
    row.curations ? html`<a href=${href("merchandising", { tab: "curations", of: row.name })}>${count(row.curations)}</a>` : "0",
    ...figures(row).map(count), percent(row.clicks / row.impressions),
  ];
  return html`
    <${Loaded} of=${loaded}>${({ rows, missing }) => {
      const charted = chart || (rows[0]?.last_day && rows[0].name);
      return html`
        <${Card} class="stack">
          <div class="actions">
            <h2>Campaigns</h2>
            <${Select} label="Period" hideLabel options=${PERIODS} value=${days} onChange=${(chosen) => go({ days: chosen })} /><${RefreshButton} />
          </div>
          ${rows.length ? html`
            <p class="lead">An impression is one of a campaign's products being shown. Clicks count only if your shop reports them. Days are in UTC.</p>
            <${Table} texts=${2} header=${["Campaign", "Shown", "Curations", ...Object.values(COUNTERS), "Click rate"]} rows=${rows.map(cells)} />
            <p><${ExportButton} filename="campaigns.csv" header=${["Campaign", ...Object.values(COUNTERS)]} rows=${rows.map((row) => [row.name, ...figures(row)])} /></p>`
          : html`<${Empty} title="There are no campaigns yet" advice="Give curations or rules a campaign's name. Once they are published, their impressions and clicks show here." />`}
        <//>
        ${charted && html`<${Trend} name=${charted} days=${days} />`}
        ${missing.length > 0 && html`
          <${Card} title="Pinned products that did not arrive" lead="The shop's search did not send these, so shoppers did not see them. Check each id, or ask an engineer to fetch pinned products.">
            <${Table} header=${["Product", "Searches", "Last missed"]} rows=${missing.map(({ id, searches, last_day }) =>
              [html`<a href=${href("merchandising", { tab: "curations", find: id })}>${id}</a>`, count(searches), day(last_day)])} />
          <//>`}`;
    }}<//>`;
}

function Trend({ name, days }) {
  const trend = useLoad((signal) => ask("merchandising/campaign", { campaign: name, days }, { signal }), [name, days]);
  const today = Math.floor(Date.now() / DAY_MS);
  const times = Array.from({ length: Number(days) }, (_, at) => (today - days + 1 + at) * DAY_MS);
  const title = `${name}, by day`;
  return html`<${Card} title=${title}><${Loaded} of=${trend}>${(shown) => {
    const byTime = new Map(shown.map((one) => [Date.parse(one.day), one]));
    const series = [["impressions", "accent"], ["clicks", "teal"]].map(([key, colour]) =>
      ({ kind: "line", name: COUNTERS[key], colour: `var(--${colour})`, values: times.map((time) => byTime.get(time)?.[key] ?? 0) }));
    return html`<${Chart} ...${{ title, times, series }} format=${compact} formatTime=${day} />`;
  }}<//><//>`;
}
