// Search quality by week, the queries that need attention, and the map of query clusters.

import { href, useAddress } from "../core/address.js";
import { ask } from "../core/api.js";
import { count, day, DAY_MS, decimal, moment, percent, plural, signed } from "../core/format.js";
import { html } from "../core/html.js";
import { useConsole, useLoad } from "../core/loading.js";
import {
  Card, ChartCard, clickExample, commandExample, Empty, Example, Heading, Loaded, Notice, RefreshButton, Section, Table, Tiles,
} from "../components/index.js";
import { Breakdown, clickTile, QuerySearch, valueName } from "./quality/controls.js";
import { Declines, Gaps } from "./quality/lists.js";
import { QueryMap } from "./quality/query_map.js";

export default { name: "quality", title: "Search quality", View: Quality };

const COLOURS = ["accent", "teal", "amber", "rose", "sky", "quiet"];
/** Notes that report no fault. */
const PLAIN_NOTES = ["unfinished_week", "too_little_data", "feedback_awaited", "capped_dimension"];

function Quality() {
  const [{ by }, go] = useAddress({ by: "" });
  const figures = useLoad((signal) => Promise.all([ask("quality", { by }, { signal }), ask("versions", {}, { signal })]), [by]);
  return html`
    <${Heading} title="Search quality" lead="How near the top shoppers find what they choose, and where they do not.">
      <${QuerySearch} query="" onSubmit=${(query) => location.assign(href("query", { query }))} />
      <${Breakdown} offered=${figures.data?.[0].report.dimensions.map(({ name }) => name)} value=${by} onChange=${(chosen) => go({ by: chosen, show: null })} />
      <${RefreshButton} />
    <//>
    <${Loaded} of=${figures}>${([data, versions]) => html`<${Figures} ...${data} versions=${versions} />`}<//>`;
}

function Figures({ report, query_map, retention_days, versions }) {
  const { tenant } = useConsole();
  const [{ show }] = useAddress({ show: "" });
  const hasClicks = report.weeks.some(({ clicked }) => clicked);
  const hasGaps = [report, ...report.groups].some(({ gaps }) => gaps.length);
  return html`
    ${report.notes.length > 0 && html`<div class="notes">${report.notes.map(({ kind, message }) =>
      html`<${Notice} tone=${PLAIN_NOTES.includes(kind) ? "" : "warn"}>${message}<//>`)}</div>`}
    ${hasClicks ? [latest(report.weeks), weekly(report, versions)] : html`<${Card}>${nothingYet(tenant, report, retention_days)}<//>`}
    ${report.groups.length > 0 && byValue(report)}
    ${(hasClicks || hasGaps) && html`<div class="pair"><${Declines} ...${report} /><${Gaps} ...${report} /></div>`}
    ${show === "feedback" && feedback(tenant, report)}
    <${Card} title="Query map" lead="Queries lie close together when they lead shoppers to the same products.">
      ${query_map.queries.length ? html`<${QueryMap} ...${query_map} />` : noModel(tenant)}
    <//>`;
}

function feedback(tenant, { last_search, last_feedback, unmatched }) {
  const inHour = (start) => (start ? `in the hour from ${moment(start)} UTC` : "none");
  return html`
    <${Section} name="feedback" title="Feedback" lead=${"Your backend sends it to `/v1/feedback`, with the `request_id` of the search and the same tenant's key."}>
      <${Table} header=${["What", "Counted so far"]} texts=${2} rows=${[
        ["The latest search", inHour(last_search)],
        ["The latest search with feedback", inHour(last_feedback)],
        ["Events that matched no search, in 7 days", count(unmatched)],
      ]} />
      <p class="after">To check the gateway's side, send a search and a click, and press Refresh.</p>
      <${Example} text=${clickExample(tenant)} />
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
    ["Searches", count(week.searches), `in the week of ${day(week.monday)}${week.finished ? "" : ", so far"}`],
    clickTile(week),
    ["Click nDCG", decimal(week.ndcg), change || "1 means the chosen items came first"],
  ]} />`;
}

function weekly({ weeks, groups }, versions) {
  const lines = groups.length ? groups.slice(0, COLOURS.length) : [{ value: "All searches", weeks }];
  const times = weeks.map(({ monday }) => Date.parse(monday));
  const axis = {
    times, formatTime: day, unfinished: !weeks.at(-1).finished, legend: groups.length > 0,
    versions: versions.filter(({ live_from }) => Date.parse(live_from) < times.at(-1) + 7 * DAY_MS),
  };
  const panel = (title, lead, format, read) => {
    const series = lines.map((line, at) => ({
      kind: "line", name: valueName(line.value), colour: `var(--${COLOURS[at]})`,
      values: weeks.map(({ monday }) => line.weeks.filter((week) => week.monday === monday).map(read)[0] ?? null),
    }));
    const values = series.flatMap((one) => one.values).filter(Number.isFinite);
    const range = values.length ? [Math.max(Math.min(...values) - 0.05, 0), Math.min(Math.max(...values) + 0.02, 1)] : [0, 1];
    return html`<${ChartCard} ...${{ title, lead, series, format, range, ...axis }} />`;
  };
  return html`
    <div class="pair">
      ${panel("Click nDCG by week", "1 means that what shoppers chose was at the very top.", decimal, (week) => week.ndcg)}
      ${panel("Searches with a click", "A cart or a purchase counts, and a short click does not. Outages in feedback are left out.", percent, (week) => week.click_rate)}
    </div>`;
}

function byValue({ by, groups }) {
  const rows = groups.map(({ value, weeks, worse, gaps }) => {
    const sum = (read) => weeks.reduce((total, week) => total + read(week), 0);
    const [searches, clicked] = [sum((week) => week.searches), sum((week) => week.clicked)];
    const clickRate = sum((week) => week.click_rate * week.measured) / sum((week) => week.measured);
    return [
      valueName(value), count(searches), percent(clickRate), decimal(sum((week) => week.ndcg * week.clicked) / clicked),
      count(worse.length), count(gaps.length),
    ];
  });
  const charted = groups.length > COLOURS.length ? ` The charts show the ${COLOURS.length} commonest.` : "";
  return html`
    <${Card} title="By ${by}" lead="The commonest values, over all the weeks that the log still holds.${charted}">
      <${Table} header=${["Value", "Searches", "With a click", "Click nDCG", "Got worse", "Content gaps"]} rows=${rows} />
    <//>`;
}
