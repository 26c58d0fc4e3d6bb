// Each experiment's verdict, with the evidence for it.

import { href, useAddress } from "../core/address.js";
import { ask } from "../core/api.js";
import { count, day, plural, sentence } from "../core/format.js";
import { html } from "../core/html.js";
import { useConsole, useLoad } from "../core/loading.js";
import { Card, Chip, Empty, Example, Heading, Loaded, Notice, RefreshButton, Table } from "../components/index.js";
import { agreement, differences, effects, groups, interval, sides } from "./experiments/evidence.js";
import { verdict } from "./experiments/verdict.js";
import { Breakdown } from "./quality/controls.js";

export default { name: "experiments", title: "Experiments", View: Experiments, adminOnly: true };

const MODES = { split: "A/B split", interleave: "Interleaved", shadow: "Shadow" };
const ENDINGS = { until: "ended", edit: "ended by an edit", removal: "removed" };

const statusOf = ({ status, ended_by }) => ENDINGS[ended_by] ?? status;
const datesOf = ({ first_at, last_at }) => (first_at ? `${day(first_at)} to ${day(last_at)}` : null);

/** With a `name` in the address it shows that experiment alone, and with a `version` one of its periods. */
function Experiments() {
  const [{ name, version }] = useAddress({ name: null, version: null });
  return html`
    <${Heading} title="Experiments" lead="Is the other pipeline worth its latency and price? A verdict holds however often you look.">
      ${name != null && html`<a class="button" href=${href("experiments")}>All experiments</a>`}
      <${RefreshButton} />
    <//>
    ${name == null ? html`<${All} />` : html`<${Experiment} key=${JSON.stringify([name, version])} name=${name} version=${version} />`}`;
}

function All() {
  const { tenant } = useConsole();
  const listed = useLoad((signal) => ask("/v1/experiments", {}, { signal }));
  const removed = (experiments) => experiments.filter(({ ended_by }) => ended_by === "removal");
  return html`
    <div class="stack">
      ${tenant.experiments.map((name) => html`<${Experiment} key=${name} name=${name} />`)}
      <${Loaded} of=${listed}>${({ experiments }) => html`
        ${removed(experiments).length > 0 && html`
          <${Card} title="Finished experiments" aria-label="Finished experiments" lead="They have left the policy, and keep their reports.">
            ${summaries("Experiment", removed(experiments), ({ name }) => html`<a href=${href("experiments", { name })}>${name}</a>`)}
          <//>`}
        ${!tenant.experiments.length && noneYet(tenant, experiments.length)}`}
      <//>
    </div>`;
}

function summaries(heading, periods, link) {
  const result = (one) => (one.mode === "shadow" ? "a shadow has none" : one.verdict === "undecided" ? "no winner" : `the ${one.verdict} won on ${one.metric}`);
  const rows = periods.map((one) => [link(one), MODES[one.mode], datesOf(one) ?? "–", statusOf(one), result(one), count(one.samples)]);
  return html`<div class="long"><${Table} header=${[heading, "Mode", "When", "Status", "Verdict", "Requests"]} rows=${rows} texts=${5} /></div>`;
}

function noneYet({ pipelines }, finished) {
  const other = pipelines.find(({ name, free }) => free && name !== "default")?.name;
  return html`
    <${Card}><${Empty} title=${finished ? "No experiment is running" : "No experiments yet"}
      advice=${"Add one to the tenant's policy file (`rerank-gateway init` writes a first one). Start with `shadow`, which shoppers never see, then use `interleave` or `split` to learn which pipeline they prefer."}>
      <div>
        ${!other && html`<${Example} policy under="pipelines" text="  keywords: {stages: [{type: score, providers: [lexical]}]}" />`}
        <${Example} policy text=${`experiments:\n  - {name: first-try, mode: shadow, variant: ${other ? JSON.stringify(other) : "keywords"}}`} />
      </div>
    <//><//>`;
}

function Experiment({ name, version }) {
  const key = `by.${name}`;
  const [{ [key]: by }, go] = useAddress({ [key]: "" });
  const loaded = useLoad((signal) => Promise.all([
    ask(`/v1/experiments/${encodeURIComponent(name)}`, { version, by: by || null }, { signal }), ask("versions", {}, { signal }),
  ]), [by]);
  const breakdown = (one) => (one.dimensions.length > 0 || by) && html`
    <div class="toolbar"><${Breakdown} offered=${one.dimensions} value=${by} onChange=${(chosen) => go({ [key]: chosen })} /></div>`;
  return html`
    <${Card} aria-label=${name}><${Loaded} of=${loaded} class="experiment">${([one, versions]) => html`
      ${header(one)}
      ${verdict(one)}
      ${one.warnings.map(({ message }) => html`<${Notice} tone="warn">${sentence(message)}<//>`)}
      ${one.samples > 0 && html`
        <div class="pair"><div>${one.agreement ? agreement(one.agreement) : interval(one, versions)}</div><div>${sides(one)}</div></div>
        ${one.agreement ? differences(one) : effects(one)}
        ${breakdown(one)}
        ${groups(one)}`}
      ${periods(one)}
      ${one.notes.map((note) => html`<small>${note}</small>`)}`}
    <//><//>`;
}

function header(one) {
  const extent = [
    plural(one.samples, "request"), one.users != null && plural(one.users, "shopper"), datesOf(one), one.pending > 0 && `${count(one.pending)} pending`,
  ];
  return html`
    <header>
      <h2>${one.name}</h2><${Chip} tone="accent">${MODES[one.mode]}<//><${Chip} tone=${one.status === "running" ? "good" : ""}>${statusOf(one)}<//>
      <small>${extent.filter(Boolean).join(" · ")}</small>
    </header>`;
}

function periods({ name, version: shown, periods: all }) {
  const link = ({ version }) => (version === shown
    ? html`${version} <${Chip} tone="accent">shown<//>`
    : html`<a href=${href("experiments", { name, version })}>${version}</a>`);
  return all.length > 1 && html`<div><h3>Periods</h3>${summaries("Period", all, link)}</div>`;
}
