// Requests, latency, cache hits, spend against each budget, the providers, and the policy's versions.

import { href, useAddress } from "../core/address.js";
import { ask } from "../core/api.js";
import { compact, count, day, DAY_MS, dollars, hour, milliseconds, moment, percent, plural, spend } from "../core/format.js";
import { html } from "../core/html.js";
import { useConsole, useLoad } from "../core/loading.js";
import {
  Card, ChartCard, Chip, Empty, Example, Heading, Loaded, Meter, Notice, prose, rankExample, RefreshButton, Section, Select, Table, Tiles,
} from "../components/index.js";
import { Providers } from "./traffic/providers.js";

export default { name: "traffic", title: "Traffic", View: Traffic };

const PERIODS = [["1", "Last 24 hours"], ["7", "Last 7 days"], ["30", "Last 30 days"], ["90", "Last 90 days"]];
const STEP_MS = { hour: 3_600_000, day: DAY_MS };
const NEARLY_SPENT = 0.8;

const hitRate = ({ cache_hits, cache_misses }) => (cache_hits + cache_misses ? cache_hits / (cache_hits + cache_misses) : null);
const degradedRate = ({ degraded, requests }) => (requests ? degraded / requests : null);

function Traffic() {
  const [{ days }, go] = useAddress({ days: "1" });
  const figures = useLoad((signal) => ask("traffic", { days }, { signal }), [days]);
  const periods = PERIODS.some(([value]) => value === days) ? PERIODS : [...PERIODS, [days, `Last ${days} days`]];
  return html`
    <${Heading} title="Traffic" lead="What the gateway served, how fast, and at what cost. Times are in UTC.">
      <${Select} label="Period" hideLabel options=${periods} value=${days} onChange=${(chosen) => go({ days: chosen })} />
      <${RefreshButton} />
    <//>
    <${Loaded} of=${figures}>${(data) => html`<${Figures} ...${data} />`}<//>`;
}

function Figures({ step, usage, pipelines, pipeline_notes, budgets, providers, versions, ...losses }) {
  const { tenant } = useConsole();
  const length = (Date.parse(usage.end) - Date.parse(usage.start)) / STEP_MS[step];
  const times = Array.from({ length }, (_, at) => Date.parse(usage.start) + at * STEP_MS[step]);
  const axis = { times, versions, formatTime: step === "hour" ? hour : day };
  return html`
    ${usage.requests ? [totals(usage), charts(step, axis, usage.groups)] : html`
      <${Card}><${Empty} title="No requests in this period"
        advice="Send one from your search backend, then press Refresh. Playground runs add to the spend, and are not counted as requests.">
        <${Example} text=${rankExample(tenant)} />
      <//><//>`}
    <${Providers} providers=${providers} axis=${axis} />
    <div class="pair">
      <${Section} name="budgets" title="Budgets">${budgetList(budgets)}<//>
      <${Section} name="pipelines" title="Pipelines">${pipelineTable(pipelines, pipeline_notes)}<//>
      <${Section} name="losses" title="Refused and lost" lead="In this period. Refused searches are not among the requests.">${lossTable(losses)}<//>
      <${Section} name="versions" title="Policy versions" lead="Each is marked on the charts.">${versionTable(versions)}<//>
    </div>`;
}

function totals(usage) {
  const unpriced = usage.unpriced_calls > 0 && `${plural(usage.unpriced_calls, "call")} had no known price`;
  return html`<${Tiles} figures=${[
    ["Requests", count(usage.requests), `${plural(usage.calls, "remote call")}`],
    ["Median latency", milliseconds(usage.latency_ms.p50), `95% within ${milliseconds(usage.latency_ms.p95)}`],
    ["Cache hits", percent(hitRate(usage)), "of the items scored"],
    ["Degraded", percent(degradedRate(usage)), `${plural(usage.degraded, "request")}`],
    ["Spend", spend(usage), unpriced || `${dollars((1000 * usage.known_cost_usd) / usage.requests)} per 1,000 requests`],
  ]} />`;
}

function charts(step, axis, groups) {
  const byTime = new Map(groups.map((group) => [Date.parse(group[step]), group]));
  const over = (kind, name, colour, read) => ({
    kind, name, colour: `var(--${colour})`,
    values: axis.times.map((time) => (byTime.has(time) ? read(byTime.get(time)) : null) ?? (kind === "bar" ? 0 : null)),
  });
  const panel = (title, format, ...series) => html`<${ChartCard} ...${{ title, series, format, ...axis }} />`;
  return html`<div class="pair">${[
    panel(`Requests by ${step}`, compact,
      over("bar", "Requests", "accent", (group) => group.requests), over("bar", "Degraded", "amber", (group) => group.degraded)),
    panel("Latency", milliseconds,
      over("line", "Median", "accent", (group) => group.latency_ms?.p50), over("line", "95th percentile", "teal", (group) => group.latency_ms?.p95)),
    panel("Cache hits and degraded requests", percent,
      over("line", "Cache hits", "teal", hitRate), over("line", "Degraded", "amber", degradedRate)),
    panel(`Spend by ${step}`, dollars,
      over("bar", "Spend", "accent", (group) => group.known_cost_usd), over("bar", "In the background", "teal", (group) => group.background_cost_usd)),
  ]}</div>`;
}

function budgetList(budgets) {
  if (!budgets.length) {
    return html`<${Empty} title="No budget is set" advice="At a cap, searches drop to the free providers."><${Example} policy text="budget_usd: {day: 20}" /><//>`;
  }
  return html`<ul class="budgets">${budgets.map(({ scope, period, cap_usd, spent_usd, resets_at }) => {
    const [, kind, name] = scope.match(/^(\w+):(.*)$/s);
    const share = cap_usd ? spent_usd / cap_usd : 1;
    const owner = { tenant: "This tenant", provider: `Provider ${name}, all tenants`, experiment: `Experiment ${name.slice(name.indexOf("/") + 1)}` }[kind];
    return html`
      <li>
        <b>${owner}</b><span>${dollars(spent_usd)} of ${dollars(cap_usd)} ${period === "day" ? "today" : `this ${period}`}</span>
        <${Meter} share=${share} tone=${share >= 0.99 ? "bad" : share >= NEARLY_SPENT ? "warn" : ""} />
        <small>${percent(share)} used · resets ${moment(resets_at)}</small>
      </li>`;
  })}</ul>`;
}

function pipelineTable(pipelines, notes) {
  if (!pipelines.length) return html`<${Empty} title="Nothing has run yet" advice="Each pipeline's requests, latency and spend will be listed here." />`;
  const rows = pipelines.map((one) => [one.pipeline, count(one.requests), milliseconds(one.latency_ms?.p50), percent(degradedRate(one)), spend(one)]);
  const explained = Map.groupBy(Object.keys(notes), (name) => notes[name]);
  return html`
    <${Table} header=${["Pipeline", "Requests", "Median", "Degraded", "Spend"]} rows=${rows} />
    ${[...explained].map(([note, names]) => html`<${Notice}><b>${names.join(", ")}:</b> ${note}<//>`)}`;
}

function lossTable({ shed, rate_limited, errors, log_dropped }) {
  const rows = [
    ["Searches refused for overload", shed, "Add workers or replicas, or send fewer candidates."],
    ["Searches over the rate limit", rate_limited, "Raise `rate_limit` in the policy, or find what sends so many."],
    ["Searches answered with an error", errors, "The answer's `message` tells your backend the cause. For a 500, see the gateway's log."],
    ["Log entries lost, of all tenants", log_dropped, "Reports miss them. Check that the database is reachable and has room."],
  ];
  return html`<${Table} header=${["What", "Count"]}
    rows=${rows.map(([what, times, advice]) => [[what, times > 0 && html`<small class="below">${prose(advice)}</small>`], count(times)])} />`;
}

function versionTable(versions) {
  const rows = versions.map(({ version, live_from, live_until }) =>
    [html`<code>${version}</code>`, moment(live_from), live_until ? moment(live_until) : html`<${Chip} tone="good">still live<//>`]);
  return html`
    <div class="long"><${Table} header=${["Version", "Went live", "Until"]} rows=${rows} texts=${3} /></div>
    ${versions.length > 1 && html`<p class="after"><a href=${href("quality", { by: "policy_version" })}>Compare their search quality</a></p>`}`;
}
