// Builds a condition from fields and values. The gateway writes it as CEL.

import { ask } from "../../core/api.js";
import { words } from "../../core/format.js";
import { html } from "../../core/html.js";
import { Button, Select, TextField } from "../../components/index.js";
import { readCondition } from "./cel.js";
import { Suggesting } from "./parts.js";
import { OPERATORS } from "./wording.js";

const SUBJECTS = [["query", "The search"], ["locale", "The locale"], ["user.attributes", "The shopper's…"], ["attributes", "The page's…"]];
const FOR_TEXT = ["is", "is_not", "one_of", "none_of", "contains"];
const [LISTS, NUMBERS, DATES, BARE] = [["one_of", "none_of"], ["less_than", "at_most", "more_than", "at_least"], ["before", "after"], ["is_set", "is_not_set"]];

const blank = (of) => ({ of, path: [], operator: of === "query" ? "contains" : "is", typed: "" });
const isText = ({ of }) => ["query", "locale"].includes(of);
const fieldOf = ({ of, path }, fields) => (of === "item" ? fields.find((one) => JSON.stringify(one.path) === JSON.stringify(path)) : undefined);
const entries = ({ operator, typed }) => (LISTS.includes(operator) ? typed.split("\n") : [typed]).map((one) => one.trim()).filter(Boolean);

/** What the builder edits. It keeps `cel` until something is changed, and has no `clauses` if it cannot show it. */
export function conditionOf(cel, startWithOne = false) {
  const built = readCondition(cel);
  const clauses = built?.clauses.map((one) => ({ ...one, typed: [one.value ?? []].flat().join("\n") }));
  return startWithOne ? { match: "all", clauses: [blank("item")] } : { cel, match: built?.match, clauses };
}

export async function asCel({ cel, match, clauses }, fields) {
  if (cel || !clauses?.length) return cel;
  const body = { match, clauses: clauses.map((one) => ({ of: one.of, path: one.path, operator: one.operator, value: one.value ?? valueOf(one, fieldOf(one, fields)) })) };
  return (await ask("merchandising/condition", {}, { body })).cel;
}

/** What was typed, as the kind that the field holds. A code such as 01234 stays text. */
function valueOf(clause, field) {
  if (BARE.includes(clause.operator)) return null;
  const values = entries(clause).map((text) => {
    if (isText(clause) || clause.operator === "contains" || DATES.includes(clause.operator)) return text;
    const isNumber = /^-?(0|[1-9]\d{0,14})(\.\d+|,\d\d?)?$/.test(text);
    const wantsNumber = NUMBERS.includes(clause.operator) || (field?.kind === "number" && !field.values.some(([one]) => one === text));
    if (wantsNumber && !isNumber) throw new Error(`“${text}” is not a plain number. Write it like 1500 or 19.90.`);
    if (isNumber && field?.kind !== "text") return Number(text.replace(",", "."));
    return /^(true|false)$/i.test(text) && field?.kind !== "text" ? text.toLowerCase() === "true" : text;
  });
  return LISTS.includes(clause.operator) ? values : values[0];
}

/** With `fields` it is about products, and without them about the search. */
export function ConditionBuilder({ legend, otherwise, fields, value: { cel, match, clauses }, onChange, children }) {
  const change = (changed) => onChange({ match, clauses: changed });
  return html`
    <fieldset class="stack">
      <legend>${legend}</legend>
      ${!clauses ? html`<${TextField} label="An engineer wrote this condition" rows="2" value=${cel} onChange=${(text) => onChange({ cel: text })} />` : html`
        ${clauses.length > 1 && html`<${Select} label="Must meet" inline options=${[["all", "all of these"], ["any", "any of these"]]} value=${match} onChange=${(chosen) => onChange({ match: chosen, clauses })} />`}
        ${clauses.map((clause, at) => html`<${Clause} clause=${clause} fields=${fields ?? []}
          onChange=${(changes) => change(clauses.with(at, { ...clause, ...changes, value: undefined }))} onRemove=${() => change(clauses.toSpliced(at, 1))} />`)}
        <div class="actions">
          ${!clauses.length && html`<span>${otherwise}</span>`}
          <${Button} kind="small" onClick=${() => change([...clauses, blank(fields ? "item" : "query")])}>Add a condition<//>${children}
        </div>`}
    </fieldset>`;
}

function Clause({ clause, fields, onChange, onRemove }) {
  const { of, path, operator, typed } = clause;
  const field = fieldOf(clause, fields);
  const operators = new Set([...(field?.operators ?? (isText(clause) ? FOR_TEXT : Object.keys(OPERATORS))), operator]);
  const paths = [...fields.map((one) => one.path), ...(field || !path.length ? [] : [path])];
  function choose(chosen) {
    const next = fieldOf({ of, path: JSON.parse(chosen) }, fields);
    onChange({ path: JSON.parse(chosen), operator: next?.operators[0] ?? "is", typed: next?.kind === "boolean" ? "true" : "" });
  }
  return html`
    <div class="bar">
      ${of === "item"
        ? html`<${Select} label="Field" required value=${path.length ? JSON.stringify(path) : ""} onChange=${(chosen) => chosen && choose(chosen)}
            options=${[["", "Choose"], ...paths.map((one) => [JSON.stringify(one), words(one.join(" › "))])]} />`
        : html`<${Select} label="About" options=${SUBJECTS} value=${of} onChange=${(chosen) => onChange(blank(chosen))} />
            ${!isText(clause) && html`<${TextField} label="Attribute" required placeholder=${of === "attributes" ? "category" : "tier"} value=${path.join(".")} onChange=${(name) => onChange({ path: name.trim().split(".") })} />`}`}
      <${Select} label="Test" options=${[...operators].map((one) => [one, OPERATORS[one]])} value=${operator} onChange=${(chosen) => onChange({ operator: chosen, typed: LISTS.includes(chosen) ? typed : typed.split("\n")[0] })} />
      ${!BARE.includes(operator) && html`<${Value} ...${{ clause, field }} label="Value" required value=${typed} onChange=${(text) => onChange({ typed: text })} />`}
      <${Button} kind="small plain" aria-label="Remove this condition" onClick=${onRemove}>Remove<//>
    </div>
    ${unseenValues(clause, field)}`;
}

function Value({ clause: { operator }, field, ...rest }) {
  if (field?.kind === "boolean") return html`<${Select} options=${[["true", "yes"], ["false", "no"]]} ...${rest} />`;
  if (DATES.includes(operator)) return html`<${TextField} type="date" ...${rest} />`;
  if (LISTS.includes(operator)) return html`<${TextField} rows="3" ...${rest} label="Values, one on each line" />`;
  return html`<${Suggesting} values=${field?.values.map(([value]) => String(value)) ?? []} ...${rest} />`;
}

/** Text must match letter for letter, so a slip would make a rule that never acts. */
function unseenValues(clause, field) {
  if (!["text", "list"].includes(field?.kind) || [...BARE, "contains"].includes(clause.operator)) return null;
  const seen = field.values.map(([value]) => String(value));
  const text = entries(clause).find((one) => !seen.includes(one));
  const near = text && seen.find((one) => one.toLowerCase().startsWith(text.toLowerCase()));
  return text && html`<small role="status">“${text}” is not among the values seen in this search. ${near ? `Did you mean “${near}”?` : "Spelling and capitals must match."}</small>`;
}
