// Where a preview's products came from, and how it may differ from what shoppers get.

import { plural, sentence } from "../../core/format.js";
import { html } from "../../core/html.js";
import { Button, Chip, Failure, Notice } from "../../components/index.js";
import { useEditor } from "./store.js";
import { isRunning, timeInWords } from "./times.js";

const ORIGINS = { source: "the shop's search", capture: "a recent search", demo: "the demo catalogue" };

export const originInWords = ({ origin, results, meta }) => `${plural(meta.total ?? results.length, "product")} from ${ORIGINS[origin]}`;

export function Caveats({ preview, scope, pay }) {
  const { time_zone: zone, has_source, captures } = useEditor().setup;
  const { origin, captured_at, source_failure, needs_spending, shopper, attributes, at, meta } = preview;
  const warn = (text, action) => html`<${Notice} tone="warn" action=${action}>${text}<//>`;
  const read = [...Object.entries(shopper), ...Object.entries(attributes).filter(([name]) => name !== "category")];
  const warnings = (meta.warnings ?? []).filter(({ code }) => code !== "pin_missing");
  return [
    source_failure && warn(`The shop's search failed. ${sentence(source_failure)}`),
    origin === "capture" && html`<${Notice}>These are the products that a shopper's search found on ${timeInWords(captured_at, zone)}.<//>`,
    origin === "demo" && warn(`These products are made up, for practice. ${has_source || captures
      ? "No real results were found for this search or category; try another."
      : "To see your own, ask an engineer to set `source` or `log.capture`."}`),
    !isRunning(scope, Date.parse(at), zone) && warn("Your campaign does not run on the previewed date, so its changes do not show here."),
    needs_spending && warn("Shoppers get another order, from a paid ranking service. Pinned and hidden products are the same for them.",
      html`<${Button} kind="small" busy=${pay.busy} onClick=${() => pay.run()}>Pay for one search<//>`),
    pay.error && html`<${Failure} error=${pay.error} />`,
    !needs_spending && warnings.map(({ message }) => warn(sentence(message))),
    read.length > 0 && html`<p><small>Shopper and page, as read: </small>${read.map(([name, value]) => html`<${Chip}>${name} = ${JSON.stringify(value)}<//>`)}</p>`,
  ];
}
