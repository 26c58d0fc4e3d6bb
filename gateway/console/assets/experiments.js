// Each experiment's verdict, with the evidence for it.

import { ask, exportButton } from "./api.js";
import { chart } from "./chart.js";
import { chip, emptyState, h, heading, loader, meter, notice, prose, table, tiles } from "./dom.js";
import { cost, count, day, decimal, milliseconds, moment, percent, plural, sentence, signed } from "./format.js";

const MODES = { split: "A/B split", interleave: "Interleaved", shadow: "Shadow" };
const WEEK_MS = 7 * 86_400_000;
const EXAMPLE = `pipelines:
  default: {stages: [{type: score, providers: [local]}]}
  keywords: {stages: [{type: score, providers: [lexical]}]}
experiments:
  - {name: try-keywords, mode: shadow, variant: keywords}`;

export function experiments(tenant) {
  const reports = tenant.experiments.map((name) => {
    const section = h("section", { class: "card experiment", "aria-label": name });
    loader(section)(async () => report(await ask(`/v1/experiments/${encodeURIComponent(name)}`, { tenant: tenant.name })));
    return section;
  });
  return [
    heading("Experiments", "Is the other pipeline worth its latency and price? A verdict holds however often you look."),
    h("div", { class: "stack" }, reports.length ? reports : h("div", { class: "card" }, emptyState("No experiments yet",
      "Add one to the tenant's policy file (`rerank-gateway init` writes a first one). Start with `shadow`, which shoppers never see, then use `interleave` or `split` to learn which pipeline they prefer.", EXAMPLE))),
  ];
}

function verdictOf({ verdict, mode, samples, metric, control, variant, agreement }) {
  if (!samples) return ["", "Waiting for traffic"];
  if (mode === "shadow") return ["", `“${variant.pipeline}” would change ${Math.round(100 * (1 - (agreement?.identical_rate ?? 1)))}% of pages`];
  if (verdict === "undecided") return ["", "No winner so far"];
  return verdict === "variant" ? ["good", `“${variant.pipeline}” wins on ${metric}`] : ["warn", `“${control.pipeline}” stays ahead on ${metric}`];
}

function report(one) {
  const [tone, verdict] = verdictOf(one);
  const extent = [
    plural(one.samples, "request"),
    one.users != null && plural(one.users, "shopper"),
    one.first_at && `${day(one.first_at)} to ${day(one.last_at)}`,
    one.pending > 0 && `${count(one.pending)} pending`,
  ];
  return [
    h("header", {}, h("h2", {}, one.name), chip(MODES[one.mode], "accent"), chip(one.status, one.status === "running" ? "good" : ""),
      h("small", {}, extent.filter(Boolean).join(" · "))),
    h("div", { class: `verdict ${tone}` }, h("strong", {}, verdict), h("p", {}, one.summary,
      !one.samples && ` Requests join it when they are routed to “${one.control.pipeline}”${one.mode === "shadow" ? "" : " and carry a user or session id"}.`)),
    one.warnings.map(({ message }) => notice("warn", prose(sentence(message)))),
    one.samples > 0 && [
      h("div", { class: "pair" }, h("div", {}, one.agreement ? agreement(one.agreement) : interval(one)), h("div", {}, sides(one))),
      one.agreement ? differences(one) : effects(one),
    ],
  ];
}

const differenceIn = (metric) => (value) => (metric === "revenue" || value == null ? signed(value) : `${signed(+(100 * value).toFixed(Math.abs(value) < 0.01 ? 2 : 1))} pts`);

function interval({ history, metric, variant }) {
  const title = `The lead of “${variant.pipeline}” on ${metric}`;
  if (!history.some(({ difference }) => difference != null)) {
    return emptyState("Nothing to chart yet", "The interval appears once both sides have shoppers and `/v1/feedback` has their clicks.");
  }
  // The first intervals are so wide that they would flatten the rest.
  const settled = history.slice(Math.floor(history.length / 4)).flatMap(({ low, high, difference }) => [low, high, difference]);
  const margin = Math.max(...settled.map(Math.abs)) / 10;
  const times = history.map(({ time }) => Date.parse(time));
  return [
    h("h3", {}, title),
    h("p", { class: "lead" }, "There is a winner once the whole band is clear of zero."),
    chart({
      title, times, height: 230,
      range: [Math.min(-margin, ...settled), Math.max(margin, ...settled)],
      format: differenceIn(metric),
      formatTime: times.at(-1) - times[0] > WEEK_MS ? day : moment,
      series: [
        { kind: "band", name: "95% interval", colour: "var(--accent)", values: history.map(({ low, high }) => (low == null || high == null ? null : [low, high])) },
        { kind: "line", name: "Difference", colour: "var(--accent)", values: history.map(({ difference }) => difference) },
      ],
    }),
  ];
}

function sides({ control, variant }) {
  const price = (read) => (side) => (side.samples ? cost(read(side)) : "–");
  const rows = [
    ["Requests", (side) => count(side.samples)],
    ["Median latency", (side) => milliseconds(side.latency_ms?.p50)],
    ["95th percentile", (side) => milliseconds(side.latency_ms?.p95)],
    ["Median with no cache hit", (side) => milliseconds(side.uncached_latency_ms?.p50)],
    ["Cost per 1,000 requests", price((side) => side.cost_per_1k_usd)],
    ["Cache hits", (side) => percent(side.cache_hit_rate)],
    ["Degraded or failed", (side) => percent(side.failure_rate)],
  ];
  const named = (side, arm) => [side.pipeline, h("small", {}, arm)];
  return [h("h3", {}, "Latency and cost"),
    table(["Figure", named(control, "control"), named(variant, "variant")], rows.map(([label, read]) => [label, read(control), read(variant)]))];
}

function effects({ metrics, metric: deciding, mode, control, variant }) {
  const rows = Object.entries(metrics).filter(([, effect]) => effect.control || effect.variant).map(([metric, effect]) => {
    const [level, change] = [metric === "revenue" && mode === "split" ? decimal : percent, differenceIn(mode === "split" ? metric : null)];
    return [
      [metric, " ", metric === deciding && chip("decides", "accent")],
      level(effect.control), level(effect.variant), change(effect.difference),
      effect.low == null || effect.high == null ? "too few shoppers" : `${change(effect.low)} to ${change(effect.high)}`,
      { control: control.pipeline, variant: variant.pipeline, undecided: "undecided" }[effect.verdict],
    ];
  });
  const meaning = mode === "split" ? "The share of searches with such an event; for revenue, the value per search." : "The share of searches that each side won.";
  return rows.length > 0 && [h("h3", {}, "What shoppers did"), h("p", { class: "lead" }, meaning),
    table(["Metric", control.pipeline, variant.pipeline, "Difference", "95% interval", "Better"], rows)];
}

function agreement({ overlap, identical_rate, same_first_rate, histogram }) {
  const most = Math.max(...histogram);
  return [
    h("h3", {}, "How alike the pages are"),
    tiles(["Overlap", percent(overlap)], ["Same first", percent(same_first_rate)], ["Identical", percent(identical_rate)]),
    h("div", { class: "histogram", role: "img", "aria-label": `Pages by overlap, from none to full: ${histogram.join(", ")}` },
      histogram.map((pages, at) => h("span", { style: `height: ${(100 * pages) / most}%`, title: `${plural(pages, "page")} overlap ${10 * at}–${10 * at + 10}%` }))),
    h("p", { class: "axis" }, h("span", {}, "nothing in common"), h("span", {}, "the same page")),
  ];
}

function differences({ name, agreement: { differences }, control, variant }) {
  const ids = (own, other) => h("ol", { class: "ids" }, own.slice(0, 3).map((id) => h("li", {}, chip(id, other.slice(0, 3).includes(id) ? "" : "accent"))));
  return differences.length > 0 && [
    h("div", { class: "toolbar" }, h("h3", {}, "Queries that differ most"),
      exportButton(`${name}.csv`, ["query", "requests", "overlap", "control", "variant"],
        differences.map((one) => [one.query, one.samples, one.overlap, one.control.join(", "), one.variant.join(", ")]))),
    table(["Query", `First in ${control.pipeline}`, `First in ${variant.pipeline}`, "Overlap", "Requests"], differences.map((one) =>
      [one.query, ids(one.control, one.variant), ids(one.variant, one.control), [percent(one.overlap), meter(one.overlap)], count(one.samples)]), 3),
  ];
}
