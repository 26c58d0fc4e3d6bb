// Each experiment's verdict, with the evidence for it.

import { ask } from "../core/api.js";
import { cost, count, day, decimal, milliseconds, moment, percent, plural, sentence, signed } from "../core/format.js";
import { html } from "../core/html.js";
import { useConsole, useLoad } from "../core/loading.js";
import { Card, Chart, Chip, Empty, Example, ExportButton, Heading, Loaded, Meter, Notice, QueryLink, RefreshButton, Table, Tiles } from "../components/index.js";

export default { name: "experiments", title: "Experiments", View: Experiments, adminOnly: true };

const MODES = { split: "A/B split", interleave: "Interleaved", shadow: "Shadow" };
const WEEK_MS = 7 * 86_400_000;

function Experiments() {
  const { tenant } = useConsole();
  return html`
    <${Heading} title="Experiments" lead="Is the other pipeline worth its latency and price? A verdict holds however often you look."><${RefreshButton} /><//>
    <div class="stack">${tenant.experiments.length ? tenant.experiments.map((name) => html`<${Experiment} key=${name} name=${name} />`) : noneYet(tenant)}</div>`;
}

function noneYet({ pipelines }) {
  const other = pipelines.find(({ name, free }) => free && name !== "default")?.name;
  return html`
    <${Card}><${Empty} title="No experiments yet"
      advice=${"Add one to the tenant's policy file (`rerank-gateway init` writes a first one). Start with `shadow`, which shoppers never see, then use `interleave` or `split` to learn which pipeline they prefer."}>
      <div>
        ${!other && html`<${Example} policy under="pipelines" text="  keywords: {stages: [{type: score, providers: [lexical]}]}" />`}
        <${Example} policy text=${`experiments:\n  - {name: first-try, mode: shadow, variant: ${other ? JSON.stringify(other) : "keywords"}}`} />
      </div>
    <//><//>`;
}

function Experiment({ name }) {
  const loaded = useLoad((signal) => ask(`/v1/experiments/${encodeURIComponent(name)}`, {}, { signal }), [name]);
  return html`<${Card} aria-label=${name}><${Loaded} of=${loaded} class="experiment">${report}<//><//>`;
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
  return html`
    <header>
      <h2>${one.name}</h2><${Chip} tone="accent">${MODES[one.mode]}<//><${Chip} tone=${one.status === "running" ? "good" : ""}>${one.status}<//>
      <small>${extent.filter(Boolean).join(" · ")}</small>
    </header>
    <div class="verdict ${tone}">
      <strong>${verdict}</strong>
      <p>${one.summary}${!one.samples && ` Requests join it when they are routed to “${one.control.pipeline}”${one.mode === "shadow" ? "" : " and carry a user or session id"}.`}</p>
    </div>
    ${one.warnings.map(({ message }) => html`<${Notice} tone="warn">${sentence(message)}<//>`)}
    ${one.samples > 0 && html`
      <div class="pair"><div>${one.agreement ? agreement(one.agreement) : interval(one)}</div><div>${sides(one)}</div></div>
      ${one.agreement ? differences(one) : effects(one)}`}`;
}

const differenceIn = (metric) => (value) => (metric === "revenue" || value == null ? signed(value) : `${signed(+(100 * value).toFixed(Math.abs(value) < 0.01 ? 2 : 1))} pts`);

function interval({ history, metric, variant }) {
  const title = `The lead of “${variant.pipeline}” on ${metric}`;
  if (!history.some(({ difference }) => difference != null)) {
    return html`<${Empty} title="Nothing to chart yet" advice=${"The interval appears once both sides have shoppers and `/v1/feedback` has their clicks."} />`;
  }
  // The first intervals are so wide that they would flatten the rest.
  const settled = history.slice(Math.floor(history.length / 4)).flatMap(({ low, high, difference }) => [low, high, difference]);
  const margin = Math.max(...settled.map(Math.abs)) / 10;
  const times = history.map(({ time }) => Date.parse(time));
  const series = [
    { kind: "band", name: "95% interval", colour: "var(--accent)", values: history.map(({ low, high }) => (low == null || high == null ? null : [low, high])) },
    { kind: "line", name: "Difference", colour: "var(--accent)", values: history.map(({ difference }) => difference) },
  ];
  return html`
    <h3>${title}</h3>
    <p class="lead">There is a winner once the whole band is clear of zero.</p>
    <${Chart} ...${{ title, times, series }} height=${230} range=${[Math.min(-margin, ...settled), Math.max(margin, ...settled)]}
      format=${differenceIn(metric)} formatTime=${times.at(-1) - times[0] > WEEK_MS ? day : moment} />`;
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
  const named = (side, arm) => html`${side.pipeline}<small>${arm}</small>`;
  return html`
    <h3>Latency and cost</h3>
    <${Table} header=${["Figure", named(control, "control"), named(variant, "variant")]} rows=${rows.map(([label, read]) => [label, read(control), read(variant)])} />`;
}

function effects({ metrics, metric: deciding, mode, control, variant }) {
  const rows = Object.entries(metrics).filter(([, effect]) => effect.control || effect.variant).map(([metric, effect]) => {
    const [level, change] = [metric === "revenue" && mode === "split" ? decimal : percent, differenceIn(mode === "split" ? metric : null)];
    return [
      [metric, " ", metric === deciding && html`<${Chip} tone="accent">decides<//>`],
      level(effect.control), level(effect.variant), change(effect.difference),
      effect.low == null || effect.high == null ? "too few shoppers" : `${change(effect.low)} to ${change(effect.high)}`,
      { control: control.pipeline, variant: variant.pipeline, undecided: "undecided" }[effect.verdict],
    ];
  });
  const meaning = mode === "split" ? "The share of searches with such an event; for revenue, the value per search." : "The share of searches that each side won.";
  return rows.length > 0 && html`
    <h3>What shoppers did</h3>
    <p class="lead">${meaning}</p>
    <${Table} header=${["Metric", control.pipeline, variant.pipeline, "Difference", "95% interval", "Better"]} rows=${rows} />`;
}

function agreement({ overlap, identical_rate, same_first_rate, histogram }) {
  const most = Math.max(...histogram);
  return html`
    <h3>How alike the pages are</h3>
    <${Tiles} figures=${[["Overlap", percent(overlap)], ["Same first", percent(same_first_rate)], ["Identical", percent(identical_rate)]]} />
    <div class="histogram" role="img" aria-label="Pages by overlap, from none to full: ${histogram.join(", ")}">
      ${histogram.map((pages, at) => html`<span style="height: ${(100 * pages) / most}%" title="${plural(pages, "page")} overlap ${10 * at}–${10 * at + 10}%" />`)}
    </div>
    <p class="axis"><span>nothing in common</span><span>the same page</span></p>`;
}

function differences({ name, agreement: { differences }, control, variant }) {
  const ids = (own, other) =>
    html`<ol class="ids">${own.slice(0, 3).map((id) => html`<li><${Chip} tone=${other.slice(0, 3).includes(id) ? "" : "accent"}>${id}<//></li>`)}</ol>`;
  const rows = differences.map((one) => [
    html`<${QueryLink} query=${one.query} />`, ids(one.control, one.variant), ids(one.variant, one.control),
    html`${percent(one.overlap)}<${Meter} share=${one.overlap} />`, count(one.samples),
  ]);
  return rows.length > 0 && html`
    <div class="toolbar">
      <h3>Queries that differ most</h3>
      <${ExportButton} filename="${name}.csv" header=${["query", "requests", "overlap", "control", "variant"]}
        rows=${differences.map((one) => [one.query, one.samples, one.overlap, one.control.join(", "), one.variant.join(", ")])} />
    </div>
    <${Table} header=${["Query", `First in ${control.pipeline}`, `First in ${variant.pipeline}`, "Overlap", "Requests"]} rows=${rows} texts=${3} />`;
}
