// What needs attention: queries that got worse, and content gaps.

import { count, day, decimal } from "../../core/format.js";
import { html } from "../../core/html.js";
import { Card, Chip, Empty, ExportButton, QueryLink, Table } from "../../components/index.js";
import { valueName } from "./controls.js";

/**
 * The report's `list`, followed by that of each value of its breakdown. Each of the `columns` is a
 * heading, a field, and how to show it.
 */
function QueryList({ report, list, columns, children: empty }) {
  const { by, groups } = report;
  const found = [
    ...report[list].map((one) => ({ ...one, where: "all searches" })),
    ...groups.flatMap(({ value, [list]: own }) => own.map((one) => ({ ...one, value, where: valueName(value) }))),
  ];
  if (!found.length) return empty;
  const all = [...(groups.length ? [[by, "where", String]] : []), ...columns];
  const rows = found.map((one) =>
    [html`<${QueryLink} query=${one.query} by=${by} value=${one.value} />`, ...all.map(([, field, show]) => show(one[field]))]);
  return html`
    <div class="long"><${Table} header=${["Query", ...all.map(([heading]) => heading)]} rows=${rows} texts=${groups.length ? 2 : 1} /></div>
    <${ExportButton} filename="${list}.csv" header=${["query", ...all.map(([heading, field]) => (field === "where" ? heading : field))]}
      rows=${found.map((one) => [one.query, ...all.map(([, field]) => one[field])])} />`;
}

export function Declines(report) {
  const { recent, compared } = report;
  const columns = [
    ["Searches", "searches", count], ["Before", "before", decimal], ["After", "after", (score) => html`<${Chip} tone="bad">${decimal(score)}<//>`],
  ];
  const lead = recent && `Click nDCG from ${day(recent.first)} to ${day(recent.last)} against the weeks before, counting a search with no click as 0.`;
  return html`
    <${Card} title="Queries that got worse" aria-label="Queries that got worse" lead=${lead}>
      <${QueryList} report=${report} list="worse" columns=${columns}>
        ${compared
          ? html`<${Empty} title="None" advice="Of the ${count(compared)} with enough searches to compare, none fell by more than chance." />`
          : html`<${Empty} title="Too little data to tell" advice="A query needs 20 searches in those days, and 20 before, on days with feedback." />`}
      <//>
    <//>`;
}

export function Gaps(report) {
  const columns = [["Searches", "searches", count], ["No results", "empty", count], ["Clicked", "clicked", count], ["Usually", "usual_clicked", count]];
  const until = report.last_search ? `, in the 28 days to ${day(report.last_search)}` : "";
  return html`
    <${Card} title="Content gaps" aria-label="Content gaps" lead="Frequent queries for which nothing is good${until}. Stock it, or add a synonym.">
      <${QueryList} report=${report} list="gaps" columns=${columns}>
        <${Empty} title="None found" advice="A query is listed once it has 20 searches, with few results or few clicks." />
      <//>
    <//>`;
}
