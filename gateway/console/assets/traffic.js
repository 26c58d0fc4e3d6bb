// Requests, latency, cache hits, spend against each budget, and the providers' health.

import { ask } from "./api.js";
import { chart } from "./chart.js";
import { card, chip, emptyState, h, heading, loader, meter, notice, select, table, tiles } from "./dom.js";
import { compact, cost, count, day, dollars, hour, milliseconds, moment, percent, plural, words } from "./format.js";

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
const FIRST_REQUEST = `curl ${location.origin}/v1/rank \\
  -H "Authorization: Bearer $SHOP_API_KEY" \\
  -d '{"query": "red backpack", "candidates": ["Blue suitcase", "Red backpack"]}'`;

let days = "1";

const hitRate = ({ cache_hits, cache_misses }) => (cache_hits + cache_misses ? cache_hits / (cache_hits + cache_misses) : null);
const degradedRate = ({ degraded, requests }) => (requests ? degraded / requests : null);
const spend = ({ cost_usd, known_cost_usd }) => (cost_usd == null && known_cost_usd ? `over ${dollars(known_cost_usd)}` : cost(cost_usd));

export function traffic(tenant) {
  const body = h("div", { class: "stack" });
  const load = loader(body);
  const refresh = () => load(async () => figures(await ask("traffic", { tenant: tenant.name, days })));
  refresh();
  return [
    heading("Traffic", "What the gateway served, how fast, and at what cost. Times are in UTC.",
      h("label", {}, h("span", { class: "unseen" }, "Period"), select(PERIODS, days, (chosen) => ((days = chosen), refresh()))),
      h("button", { onclick: refresh }, "Refresh")),
    body,
  ];
}

function figures({ step, usage, pipelines, budgets, providers, log_dropped }) {
  return [
    log_dropped > 0 && notice("warn", `${plural(log_dropped, "log entry", "log entries")} could not be saved since the gateway started, so reports miss them. Check the database.`),
    usage.requests
      ? [totals(usage), charts(step, usage)]
      : h("div", { class: "card" }, emptyState("No requests in this period",
        "Send one from your search backend, then press Refresh. Playground runs add to the spend, and are not counted as requests.", FIRST_REQUEST)),
    h("div", { class: "pair" }, budgetsCard(budgets), pipelinesCard(pipelines)),
    providersCard(providers),
  ];
}

function totals(usage) {
  const unpriced = usage.unpriced_calls > 0 && `${plural(usage.unpriced_calls, "call")} had no known price`;
  return tiles(
    ["Requests", count(usage.requests), `${plural(usage.calls, "remote call")}`],
    ["Median latency", milliseconds(usage.latency_ms.p50), `95% within ${milliseconds(usage.latency_ms.p95)}`],
    ["Cache hits", percent(hitRate(usage)), "of the items scored"],
    ["Degraded", percent(degradedRate(usage)), `${plural(usage.degraded, "request")}`],
    ["Spend", spend(usage), unpriced || `${dollars((1000 * usage.known_cost_usd) / usage.requests)} per 1,000 requests`]);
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
    card(title, null, chart({ title, times, series, format, formatTime: step === "hour" ? hour : day }));
  return h("div", { class: "pair" },
    panel(`Requests by ${step}`, compact,
      over("bar", "Requests", "accent", (group) => group.requests), over("bar", "Degraded", "amber", (group) => group.degraded)),
    panel("Latency", milliseconds,
      over("line", "Median", "accent", (group) => group.latency_ms?.p50), over("line", "95th percentile", "teal", (group) => group.latency_ms?.p95)),
    panel("Cache hits and degraded requests", percent,
      over("line", "Cache hits", "teal", hitRate), over("line", "Degraded", "amber", degradedRate)),
    panel(`Spend by ${step}`, dollars,
      over("bar", "Spend", "accent", (group) => group.known_cost_usd), over("bar", "In the background", "teal", (group) => group.background_cost_usd)));
}

function budgetsCard(budgets) {
  if (!budgets.length) {
    return card("Budgets", null, emptyState("No budget is set", "Add `budget_usd: {day: 20}` to the policy. At the cap, searches drop to the free providers."));
  }
  return card("Budgets", null, h("ul", { class: "budgets" }, budgets.map(({ scope, period, cap_usd, spent_usd, resets_at }) => {
    const [, kind, name] = scope.match(/^(\w+):(.*)$/s);
    const share = cap_usd ? spent_usd / cap_usd : 1;
    const owner = { tenant: "This tenant", provider: `Provider ${name}, all tenants`, experiment: `Experiment ${name.slice(name.indexOf("/") + 1)}` }[kind];
    return h("li", {},
      h("b", {}, owner), h("span", {}, `${dollars(spent_usd)} of ${dollars(cap_usd)} ${period === "day" ? "today" : `this ${period}`}`),
      meter(share, share >= 0.99 ? "bad" : share >= NEARLY_SPENT ? "warn" : ""),
      h("small", {}, `${percent(share)} used · resets ${moment(resets_at)}`));
  })));
}

function pipelinesCard(pipelines) {
  const rows = pipelines.map((one) => [one.pipeline, count(one.requests), milliseconds(one.latency_ms?.p50), percent(degradedRate(one)), spend(one)]);
  return card("Pipelines", null, rows.length
    ? table(["Pipeline", "Requests", "Median", "Degraded", "Spend"], rows)
    : emptyState("Nothing has run yet", "Each pipeline's requests, latency and spend will be listed here."));
}

function providersCard(providers) {
  const rows = providers.map(({ name, type, state, start_failure, outcomes, mean_ms, usage }) => [
    [name, type !== name && h("small", {}, ` ${type}`)],
    [chip(...STATES[state]), start_failure && h("small", {}, ` ${start_failure}`)],
    outcomes.length ? outcomes.map(([outcome, times]) => chip(`${count(times)} ${words(outcome)}`, ["ok", "cached"].includes(outcome) ? "" : "warn")) : "–",
    milliseconds(mean_ms), count(usage?.calls), usage ? spend(usage) : dollars(0),
  ]);
  return card("Providers", "State, outcomes and answer time cover this server's workers since it started. Calls and spend cover the period.", rows.length
    ? table(["Provider", "State", "Outcomes", "Mean answer", "Remote calls", "Spend"], rows, 3)
    : emptyState("No pipeline uses a provider", "Add a `score` stage to the policy."));
}
