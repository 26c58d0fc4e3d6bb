// Search quality by week, the queries that need attention, and the map of query clusters.

import { ask, exportButton } from "./api.js";
import { chart } from "./chart.js";
import { card, chip, emptyState, h, heading, loader, notice, prose, table, tiles } from "./dom.js";
import { count, day, decimal, percent, plural, signed } from "./format.js";
import { queryMap } from "./query_map.js";

const BREAKDOWNS = ["locale", "pipeline", "provider", "policy_version"];
const COLOURS = ["accent", "teal", "amber", "rose", "sky", "quiet"];
const FIRST_CLICK = `curl ${location.origin}/v1/feedback \\
  -H "Authorization: Bearer $SHOP_API_KEY" \\
  -d '{"events": [{"request_id": "FROM THE ANSWER", "id": "sku-2", "type": "click"}]}'`;

let by = "";

export function quality(tenant) {
  const body = h("div", { class: "stack" });
  const load = loader(body);
  const refresh = () => load(async () => figures(await ask("quality", { tenant: tenant.name, by })));
  const field = h("input", { list: "breakdowns", value: by, placeholder: "locale, or any attribute" });
  refresh();
  return [
    heading("Search quality", "How near the top shoppers find what they choose, and where they do not.",
      h("form", { class: "inline", onsubmit: (event) => (event.preventDefault(), (by = field.value.trim()), refresh()) },
        h("label", {}, "Break down by", field),
        h("datalist", { id: "breakdowns" }, BREAKDOWNS.map((value) => h("option", { value }))),
        h("button", {}, "Show"))),
    body,
  ];
}

function figures({ report, query_map, retention_days, unmatched }) {
  const hasClicks = report.weeks.some(({ clicked }) => clicked);
  return [
    unmatched > 0 && notice("warn", prose(`${plural(unmatched, "feedback event")} in the last 7 days matched no logged search. Send each answer's \`request_id\` with its clicks.`)),
    hasClicks ? [latest(report.weeks), weekly(report)] : h("div", { class: "card" }, nothingYet(report, retention_days)),
    (hasClicks || report.gaps.length > 0) && h("div", { class: "pair" }, declines(report.worse), gaps(report.gaps)),
    card("Query map", "Queries lie close together when they lead shoppers to the same products.", query_map.queries.length
      ? queryMap(query_map)
      : emptyState("No queries have been learned yet", "Once the log has searches and clicks, train a model, and name it in the policy as `expansion: {model: expansion.model}`.",
        "rerank-gateway train expansion --config config --out config/tenants/expansion.model")),
  ];
}

function nothingYet({ weeks }, retention_days) {
  if (!retention_days) return emptyState("The log is turned off", "Raise `log.retention_days` in the policy to measure search quality.");
  const searches = weeks.reduce((sum, week) => sum + week.searches, 0);
  return emptyState(searches ? `${plural(searches, "search", "searches")}, and no clicks yet` : "No searches are logged yet",
    "Rank searches through `/v1/rank`, then tell the gateway what shoppers click.", FIRST_CLICK);
}

function latest(weeks) {
  const [week, before] = [weeks.at(-1), weeks.at(-2)];
  const change = week.ndcg != null && before?.ndcg != null && `${signed(week.ndcg - before.ndcg)} on the week of ${day(before.monday)}`;
  return tiles(
    ["Click nDCG", decimal(week.ndcg), change || "1 means the chosen items came first"],
    ["Searches", count(week.searches), `in the week of ${day(week.monday)}`],
    ["With a click", percent(week.clicked / week.searches), plural(week.clicked, "search", "searches")]);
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
    return card(title, lead, chart({ title, series, format, range, formatTime: day, times: weeks.map(({ monday }) => Date.parse(monday)) }));
  };
  return [
    by && groups.every(({ value }) => value == null) && notice("warn", `No logged search has “${by}”. Check its spelling.`),
    groups.length > lines.length && notice("", prose(`These are the ${lines.length} commonest values. \`rerank-gateway report --by\` lists more.`)),
    h("div", { class: "pair" },
      panel("Click nDCG by week", "1 means that what shoppers chose was at the very top.", decimal, (week) => week.ndcg),
      panel("Searches with a click", "A cart or a purchase counts, and a short click does not.", percent, (week) => week.clicked / week.searches)),
  ];
}

function declines(worse) {
  return card("Queries that got worse", "The last 7 days against the time before, counting a search with no click as 0.", worse.length
    ? [table(["Query", "Searches", "Before", "Now"], worse.map((one) => [one.query, count(one.searches), decimal(one.before), chip(decimal(one.after), "bad")])),
      exportButton("worse.csv", ["query", "searches", "before", "after"], worse.map((one) => [one.query, one.searches, one.before, one.after]))]
    : emptyState("None", "No query fell by more than chance."));
}

function gaps(found) {
  const rows = found.map((one) => [one.query, one.searches, one.empty, one.clicked, one.usual_clicked]);
  return card("Content gaps", "Frequent queries for which nothing is good. Stock it, or add a synonym.", found.length
    ? [table(["Query", "Searches", "No results", "Clicked", "Usually"], rows.map(([query, ...counts]) => [query, ...counts.map(count)])),
      exportButton("gaps.csv", ["query", "searches", "no_results", "clicked", "usually_clicked"], rows)]
    : emptyState("None", "Shoppers find something for every frequent query."));
}
