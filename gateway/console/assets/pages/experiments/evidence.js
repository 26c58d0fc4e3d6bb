// The charts and tables behind an experiment's verdict.

import { cost, count, day, DAY_MS, decimal, milliseconds, moment, percent, plural, sentence, signed } from "../../core/format.js";
import { html } from "../../core/html.js";
import { Chart, Chip, Empty, ExportButton, Meter, prose, QueryLink, Table, Tiles } from "../../components/index.js";

/** Only a split's revenue is money. Every other figure is a share. */
const isMoney = (mode, metric) => mode === "split" && metric === "revenue";

export const differenceIn = (mode, metric) => (value) =>
  (isMoney(mode, metric) || value == null ? signed(value) : `${signed(+(100 * value).toFixed(Math.abs(value) < 0.01 ? 2 : 1))} pts`);

export const unitAfter = (mode, metric) => (isMoney(mode, metric) ? " per search" : "");

export function interval({ history, mode, metric, units, variant, last_at }, versions) {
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
    <p class="lead">${prose(sentence(units[metric]))} A winner needs the band clear of zero.</p>
    <${Chart} ...${{ title, times, series }} height=${230} range=${[Math.min(-margin, ...settled), Math.max(margin, ...settled)]}
      versions=${versions.filter(({ live_from }) => Date.parse(live_from) <= Date.parse(last_at))}
      format=${differenceIn(mode, metric)} formatTime=${times.at(-1) - times[0] > 7 * DAY_MS ? day : moment} />`;
}

export function sides({ control, variant }) {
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

const effectHeader = ({ control, variant }) => [control.pipeline, variant.pipeline, "Difference", "95% interval", "Better"];

function effectCells({ mode, control, variant }, metric, effect) {
  const [level, change, unit] = [isMoney(mode, metric) ? decimal : percent, differenceIn(mode, metric), unitAfter(mode, metric)];
  const withUnit = (format, value) => format(value) + (value == null ? "" : unit);
  return [
    withUnit(level, effect.control), withUnit(level, effect.variant), withUnit(change, effect.difference),
    effect.low == null || effect.high == null ? "too few shoppers" : `${change(effect.low)} to ${change(effect.high)}`,
    { control: control.pipeline, variant: variant.pipeline, undecided: "undecided" }[effect.verdict],
  ];
}

export function effects(one) {
  const rows = Object.entries(one.metrics).filter(([, effect]) => effect.control || effect.variant).map(([metric, effect]) => [
    [metric, " ", metric === one.metric && html`<${Chip} tone="accent">decides<//>`, html`<small class="below">${prose(one.units[metric])}</small>`],
    ...effectCells(one, metric, effect),
  ]);
  return rows.length > 0 && html`<div><h3>What shoppers did</h3><${Table} header=${["Metric", ...effectHeader(one)]} rows=${rows} /></div>`;
}

export function groups(one) {
  const { by, metric, mode } = one;
  const [header, cells] = mode === "shadow"
    ? [["Overlap", "Identical"], (group) => [percent(group.overlap), percent(group.identical_rate)]]
    : [effectHeader(one), (group) => effectCells(one, metric, group.metrics[metric] ?? { verdict: "undecided" })];
  const rows = one.groups.map((group) => [
    [group.value, group.capped_users > 0 && metric === "revenue" && html` <small>${plural(group.capped_users, "shopper")} capped</small>`],
    count(group.samples), ...cells(group),
  ]);
  return rows.length > 0 && html`
    <div>
      ${mode !== "shadow" && html`<p class="lead">On ${metric}. The intervals are wider, so that looking at many groups finds no false winner.</p>`}
      <div class="long"><${Table} header=${[by, "Requests", ...header]} rows=${rows} /></div>
    </div>`;
}

export function agreement({ overlap, identical_rate, same_first_rate, histogram }) {
  const most = Math.max(...histogram);
  return html`
    <h3>How alike the pages are</h3>
    <${Tiles} figures=${[["Overlap", percent(overlap)], ["Same first", percent(same_first_rate)], ["Identical", percent(identical_rate)]]} />
    <div class="histogram" role="img" aria-label="Pages by overlap, from none to full: ${histogram.join(", ")}">
      ${histogram.map((pages, at) => html`<span style="height: ${(100 * pages) / most}%" title="${plural(pages, "page")} overlap ${10 * at}–${10 * at + 10}%" />`)}
    </div>
    <p class="axis"><span>nothing in common</span><span>the same page</span></p>`;
}

export function differences({ name, agreement: { differences }, control, variant }) {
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
