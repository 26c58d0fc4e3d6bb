// Requests, latency, cache hits, spend against each budget, and the providers' health.

import { useAddress } from "../core/address.js";
import { ask } from "../core/api.js";
import { compact, cost, count, day, dollars, hour, milliseconds, moment, percent, plural, words } from "../core/format.js";
import { html } from "../core/html.js";
import { useConsole, useLoad } from "../core/loading.js";
import { Card, Chart, Chip, Empty, Example, Heading, Loaded, Meter, Notice, rankExample, RefreshButton, Select, Table, Tiles } from "../components/index.js";

export default { name: "traffic", title: "Traffic", View: Traffic };

const PERIODS = [["1", "Last 24 hours"], ["7", "Last 7 days"], ["30", "Last 30 days"], ["90", "Last 90 days"]];
const STEP_MS = { hour: 3_600_000, day: 86_400_000 };
const STATES = {
  ready: ["Ready", "good"],
  starting: ["Starting", "warn"],
  failed: ["Could not start", "bad"],
  breaker_open: ["Paused after failures", "bad"],
  disabled: ["Disabled", ""],
};
const NEARLY_SPENT = 0.8;

const hitRate = ({ cache_hits, cache_misses }) => (cache_hits + cache_misses ? cache_hits / (cache_hits + cache_misses) : null);
const degradedRate = ({ degraded, requests }) => (requests ? degraded / requests : null);
const spend = ({ cost_usd, known_cost_usd }) => (cost_usd == null && known_cost_usd ? `over ${dollars(known_cost_usd)}` : cost(cost_usd));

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

function Figures({ step, usage, pipelines, budgets, providers, log_dropped }) {
  const { tenant } = useConsole();
  return html`
    ${log_dropped > 0 && html`<${Notice} tone="warn">
      ${plural(log_dropped, "log entry", "log entries")} could not be saved since the gateway started, so reports miss them. Check the database.<//>`}
    ${usage.requests ? [totals(usage), charts(step, usage)] : html`
      <${Card}><${Empty} title="No requests in this period"
        advice="Send one from your search backend, then press Refresh. Playground runs add to the spend, and are not counted as requests.">
        <${Example} text=${rankExample(tenant)} />
      <//><//>`}
    <div class="pair">
      <${Card} title="Budgets">${budgetList(budgets)}<//>
      <${Card} title="Pipelines">${pipelineTable(pipelines)}<//>
    </div>
    <${Card} title="Providers" lead="State, outcomes and answer time cover this server's workers since it started. Calls and spend cover the period.">
      ${providerTable(providers)}
    <//>`;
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

function charts(step, { start, end, groups }) {
  const length = (Date.parse(end) - Date.parse(start)) / STEP_MS[step];
  const times = Array.from({ length }, (_, at) => Date.parse(start) + at * STEP_MS[step]);
  const byTime = new Map(groups.map((group) => [Date.parse(group[step]), group]));
  const over = (kind, name, colour, read) => ({
    kind, name, colour: `var(--${colour})`,
    values: times.map((time) => (byTime.has(time) ? read(byTime.get(time)) : null) ?? (kind === "bar" ? 0 : null)),
  });
  const panel = (title, format, ...series) =>
    html`<${Card} title=${title}><${Chart} ...${{ title, times, series, format }} formatTime=${step === "hour" ? hour : day} /><//>`;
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

function pipelineTable(pipelines) {
  const rows = pipelines.map((one) => [one.pipeline, count(one.requests), milliseconds(one.latency_ms?.p50), percent(degradedRate(one)), spend(one)]);
  return rows.length
    ? html`<${Table} header=${["Pipeline", "Requests", "Median", "Degraded", "Spend"]} rows=${rows} />`
    : html`<${Empty} title="Nothing has run yet" advice="Each pipeline's requests, latency and spend will be listed here." />`;
}

function providerTable(providers) {
  const outcome = ([code, times]) => html`<${Chip} tone=${["ok", "cached"].includes(code) ? "" : "warn"}>${count(times)} ${words(code)}<//>`;
  const rows = providers.map(({ name, type, state, start_failure, outcomes, mean_ms, usage }) => [
    [name, type !== name && html` <small>${type}</small>`],
    html`<${Chip} tone=${STATES[state][1]}>${STATES[state][0]}<//>${start_failure && html` <small>${start_failure}</small>`}`,
    outcomes.length ? outcomes.map(outcome) : "–",
    milliseconds(mean_ms), count(usage?.calls), usage ? spend(usage) : dollars(0),
  ]);
  return rows.length
    ? html`<${Table} header=${["Provider", "State", "Outcomes", "Mean answer", "Remote calls", "Spend"]} rows=${rows} texts=${3} />`
    : html`<${Empty} title="No pipeline uses a provider" advice=${"Add a `score` stage to the policy."} />`;
}
