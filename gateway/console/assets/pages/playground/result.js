// One ranked item. It opens to show its place after each stage, and the rules that moved it.

import { decimal, plural } from "../../core/format.js";
import { html, useState } from "../../core/html.js";
import { Chip, Meter, Table } from "../../components/index.js";

const LONGEST_VALUE = 300;
const DEEDS = { hide: "Hidden", keep: "Filtered", boost: "Boosted", bury: "Buried", limit: "Moved down", pin: "Pinned", collapse: "Collapsed" };
const TONES = { boost: "good", pin: "accent", bury: "warn", limit: "warn" };

/** A field's value as words, however the engine wraps it. */
const textOf = (value) => (value && typeof value === "object" ? Object.values(value).map(textOf).filter(Boolean).join(", ") : String(value ?? ""));

export function Result({ result, candidate: { fields }, title, place, earlier, side, lit, wasScoring, onToggle }) {
  const [isOpen, setOpen] = useState(false);
  const isUnscored = wasScoring && result.relevance == null;
  const facts = [fields.brand, fields.category, typeof fields.price === "number" ? fields.price.toFixed(2) : fields.price].map(textOf).filter(Boolean);
  const hue = [...textOf(fields.category ?? title).slice(0, 40)].reduce((sum, letter) => (sum * 31 + letter.codePointAt(0)) % 360, 0);
  return html`
    <li data-index=${result.index} class=${lit ? "lit" : null}>
      <details onToggle=${({ target }) => (setOpen(target.open), requestAnimationFrame(onToggle))}>
        <summary>
          <span class="place" style="--hue: ${hue}">${place}</span>
          <span class="product">
            <b title=${title} dir="auto">${title}</b>
            <span>
              ${result.explanation.rules.map(({ name, action, displaced }) => !displaced && html`<${Chip} tone=${TONES[action]}>${action} · ${name}<//>`)}
              ${result.variants?.length > 0 && html`<${Chip}>${plural(result.variants.length, "variant")}<//>`}
              ${facts.join(" · ") || `id ${result.id}`}
            </span>
          </span>
          ${result.relevance != null && html`<span class="relevance" title="Relevance">
            <span class="unseen">relevance </span>${decimal(result.relevance)}<${Meter} share=${result.relevance} /></span>`}
          ${isUnscored && html`<span class="relevance">not scored</span>`}
          <${Move} place=${place} earlier=${earlier} side=${side} />
        </summary>
        ${isOpen && html`<${Story} result=${result} fields=${fields} place=${place} isUnscored=${isUnscored} />`}
      </details>
    </li>`;
}

function Move({ place, earlier, side }) {
  const against = side ? "A" : "the input order";
  const [tone, sign, meaning] =
    earlier === undefined ? ["up", "new", "not shown in A"]
    : earlier > place ? ["up", `▲ ${earlier - place}`, `up ${earlier - place} from ${against}`]
    : earlier < place ? ["down", `▼ ${place - earlier}`, `down ${place - earlier} from ${against}`]
    : ["", "", `as in ${against}`];
  return html`<span class="move ${tone}" role="img" title=${meaning} aria-label=${meaning}>${sign}</span>`;
}

function deed({ name, action, campaign, displaced }) {
  const rule = `rule “${name}”${campaign ? ` (${campaign})` : ""}`;
  return displaced ? `Moved because ${rule} pinned another item` : `${DEEDS[action]} by ${rule}`;
}

function Story({ result: { id, index, score, explanation }, fields, place, isUnscored }) {
  const scored = (value) => (isUnscored ? "–" : decimal(value));
  const steps = [
    ["Sent", index + 1, ""],
    ...explanation.stages.map((step) => [`After ${step.stage}`, step.position, scored(step.score)]),
    ...explanation.rules.map((rule) => [deed(rule), "", ""]),
    ["Served", place, scored(score)],
  ];
  return html`
    <div class="story">
      ${isUnscored && html`<p class="lead">No provider scored it: it lay beyond the stage's depth or deadline, or has no text.</p>`}
      <${Table} header=${["Step", "Place", "Score"]} rows=${steps} />
      <dl>${[["id", id], ...Object.entries(fields)].map(([name, value]) => html`<dt>${name}</dt><dd>${textOf(value).slice(0, LONGEST_VALUE)}</dd>`)}</dl>
    </div>`;
}
