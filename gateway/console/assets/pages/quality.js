// Search quality by week, the queries that need attention, and the map of query clusters.

import { useAddress } from "../core/address.js";
import { ask } from "../core/api.js";
import { count, day, decimal, percent, plural, signed } from "../core/format.js";
import { html } from "../core/html.js";
import { useConsole, useLoad } from "../core/loading.js";
import {
  Button, Card, Chart, Chip, clickExample, commandExample, Empty, Example, ExportButton, Form, Heading, Loaded, Notice,
  QueryLink, Table, TextField, Tiles, useDraft,
} from "../components/index.js";
import { QueryMap } from "./quality/query_map.js";

export default { name: "quality", title: "Search quality", View: Quality };

const BREAKDOWNS = ["locale", "pipeline", "provider", "policy_version"];
const COLOURS = ["accent", "teal", "amber", "rose", "sky", "quiet"];

function Quality() {
  const { refresh } = useConsole();
  const [{ by }, go] = useAddress({ by: "" });
  const [typed, type] = useDraft({ by });
  const figures = useLoad((signal) => ask("quality", { by }, { signal }), [by]);
  return html`
    <${Heading} title="Search quality" lead="How near the top shoppers find what they choose, and where they do not.">
      <${Form} class="inline" onSubmit=${() => (typed.by.trim() === by ? refresh() : go({ by: typed.by.trim() }))}>
        <${TextField} label="Break down by" inline list="breakdowns" placeholder="locale, or any attribute" value=${typed.by} onChange=${(value) => type({ by: value })} />
        <datalist id="breakdowns">${BREAKDOWNS.map((value) => html`<option value=${value} />`)}</datalist>
        <${Button} type="submit">Show<//>
      <//>
    <//>
    <${Loaded} of=${figures}>${(data) => html`<${Figures} ...${data} />`}<//>`;
}

function Figures({ report, query_map, retention_days, unmatched }) {
  const { tenant } = useConsole();
  const hasClicks = report.weeks.some(({ clicked }) => clicked);
  return html`
    ${unmatched > 0 && html`<${Notice} tone="warn">
      ${`${plural(unmatched, "feedback event")} in the last 7 days matched no logged search. Send each answer's \`request_id\` with its clicks.`}<//>`}
    ${hasClicks ? [latest(report.weeks), weekly(report)] : html`<${Card}>${nothingYet(tenant, report, retention_days)}<//>`}
    ${(hasClicks || report.gaps.length > 0) && html`<div class="pair">${declines(report.worse)}${gaps(report.gaps)}</div>`}
    <${Card} title="Query map" lead="Queries lie close together when they lead shoppers to the same products.">
      ${query_map.queries.length ? html`<${QueryMap} ...${query_map} />` : noModel(tenant)}
    <//>`;
}

function noModel(tenant) {
  const folder = tenant.folders?.config;
  return html`
    <${Empty} title="No queries have been learned yet" advice=${`Once the log has searches and clicks, train a model, and name it in the policy${
      tenant.folders && !folder ? ", which `rerank-gateway init` writes" : ""}.`}>
      ${folder && html`<div>
        <${Example} text=${commandExample(tenant, "train", "expansion", "--out", `${folder}/tenants/${tenant.name}.expansion.model`)} />
        <${Example} policy text=${`expansion: {model: ${JSON.stringify(`${tenant.name}.expansion.model`)}}`} />
      </div>`}
    <//>`;
}

function nothingYet(tenant, { weeks }, retention_days) {
  if (!retention_days) return html`<${Empty} title="The log is turned off" advice=${"Raise `log.retention_days` in the policy to measure search quality."} />`;
  const searches = weeks.reduce((sum, week) => sum + week.searches, 0);
  return html`
    <${Empty} title=${searches ? `${plural(searches, "search", "searches")}, and no clicks yet` : "No searches are logged yet"}
      advice=${"Rank searches through `/v1/rank`, then tell the gateway what shoppers click."}>
      <${Example} text=${clickExample(tenant)} />
    <//>`;
}

function latest(weeks) {
  const [week, before] = [weeks.at(-1), weeks.at(-2)];
  const change = week.ndcg != null && before?.ndcg != null && `${signed(week.ndcg - before.ndcg)} on the week of ${day(before.monday)}`;
  return html`<${Tiles} figures=${[
    ["Click nDCG", decimal(week.ndcg), change || "1 means the chosen items came first"],
    ["Searches", count(week.searches), `in the week of ${day(week.monday)}`],
    ["With a click", percent(week.clicked / week.searches), plural(week.clicked, "search", "searches")],
  ]} />`;
}

function weekly({ weeks, by, groups }) {
  const lines = by ? groups.slice(0, COLOURS.length) : [{ value: "All searches", weeks }];
  const panel = (title, lead, format, read) => {
    const series = lines.map((line, at) => ({
      kind: "line", name: line.value ?? "not given", colour: `var(--${COLOURS[at]})`,
      values: weeks.map(({ monday }) => line.weeks.filter((week) => week.monday === monday).map(read)[0] ?? null),
    }));
    const values = series.flatMap((one) => one.values).filter(Number.isFinite);
    const range = [Math.max(Math.min(...values) - 0.05, 0), Math.min(Math.max(...values) + 0.02, 1)];
    const times = weeks.map(({ monday }) => Date.parse(monday));
    return html`<${Card} title=${title} lead=${lead}><${Chart} ...${{ title, times, series, format, range }} formatTime=${day} /><//>`;
  };
  return html`
    ${by && groups.every(({ value }) => value == null) && html`<${Notice} tone="warn">No logged search has “${by}”. Check its spelling.<//>`}
    ${groups.length > lines.length && html`<${Notice}>${`These are the ${lines.length} commonest values. \`rerank-gateway report --by\` lists more.`}<//>`}
    <div class="pair">
      ${panel("Click nDCG by week", "1 means that what shoppers chose was at the very top.", decimal, (week) => week.ndcg)}
      ${panel("Searches with a click", "A cart or a purchase counts, and a short click does not.", percent, (week) => week.clicked / week.searches)}
    </div>`;
}

function declines(worse) {
  const rows = worse.map((one) =>
    [html`<${QueryLink} query=${one.query} />`, count(one.searches), decimal(one.before), html`<${Chip} tone="bad">${decimal(one.after)}<//>`]);
  return html`
    <${Card} title="Queries that got worse" lead="The last 7 days against the time before, counting a search with no click as 0.">
      ${rows.length ? html`
        <${Table} header=${["Query", "Searches", "Before", "Now"]} rows=${rows} />
        <${ExportButton} filename="worse.csv" header=${["query", "searches", "before", "after"]} rows=${worse.map((one) => [one.query, one.searches, one.before, one.after])} />`
      : html`<${Empty} title="None" advice="No query fell by more than chance." />`}
    <//>`;
}

function gaps(found) {
  const rows = found.map((one) => [one.query, one.searches, one.empty, one.clicked, one.usual_clicked]);
  return html`
    <${Card} title="Content gaps" lead="Frequent queries for which nothing is good. Stock it, or add a synonym.">
      ${rows.length ? html`
        <${Table} header=${["Query", "Searches", "No results", "Clicked", "Usually"]}
          rows=${rows.map(([query, ...counts]) => [html`<${QueryLink} query=${query} />`, ...counts.map(count)])} />
        <${ExportButton} filename="gaps.csv" header=${["query", "searches", "no_results", "clicked", "usually_clicked"]} rows=${rows} />`
      : html`<${Empty} title="None" advice="Shoppers find something for every frequent query." />`}
    <//>`;
}
