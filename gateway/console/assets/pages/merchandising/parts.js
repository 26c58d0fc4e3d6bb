// Small parts that several of this page's views share.

import { count, sentence } from "../../core/format.js";
import { html, useId, useState } from "../../core/html.js";
import { useAction } from "../../core/loading.js";
import { Button, Dialog, Failure, Form, Notice, prose, TextField } from "../../components/index.js";
import { useEditor } from "./store.js";
import { localTime } from "./times.js";

const LABELS = { query: "Search", id: "Product id", by: "Strength", from: "First day", until: "Last day", where: "Products", positions: "Positions" };

/** A product without a picture gets its initial, on a colour of its own. */
export function Picture({ product: { picture, title } }) {
  const [broken, setBroken] = useState(null);
  const hue = [...title].reduce((sum, letter) => (sum * 31 + letter.codePointAt(0)) % 360, 0);
  return picture && broken !== picture
    ? html`<img class="picture" src=${picture} alt="" loading="lazy" draggable=${false} referrerpolicy="no-referrer" onError=${() => setBroken(picture)} />`
    : html`<span class="picture" style="--hue: ${hue}" aria-hidden="true">${[...title][0]?.toUpperCase()}</span>`;
}

export const nameOf = ({ title, id }) => title || id || "A product without a name";

/** A text field that offers values, and takes others too. */
export function Suggesting({ values, ...rest }) {
  const id = useId();
  return html`<${TextField} list=${id} autocomplete="off" ...${rest} /><datalist id=${id}>${values.map((value) => html`<option value=${value} />`)}</datalist>`;
}

/** A date, with a time if one is wanted. */
export function TimeField({ label, timeLabel, value, isEnd, onChange }) {
  const [date = "", time = ""] = localTime(value, useEditor().setup.time_zone, isEnd).split("T");
  const change = (day, clock) => onChange(day && (clock && clock !== "00:00" ? `${day}T${clock}` : day));
  return html`
    <div class="time">
      <${TextField} label=${label} type="date" max="9998-12-31" value=${date} onChange=${(day) => change(day, time)} />
      <${TextField} label=${timeLabel} type="time" value=${time} disabled=${!date} onChange=${(clock) => change(date, clock)} />
    </div>`;
}

export const PeriodFields = ({ values, set }) => html`
  <div class="pair">
    <${TimeField} label="First day" timeLabel="Starts at" value=${values.from} onChange=${(from) => set({ from })} />
    <${TimeField} label="Last day" timeLabel="Ends at" isEnd value=${values.until} onChange=${(until) => set({ until })} />
  </div>
  <small>Leave the days empty for always, and the times for whole days. The shop's time zone is ${useEditor().setup.time_zone}.</small>`;

/** A refusal, with each mistake on its own line. Those of a sheet name their row. */
export function Refusal({ error }) {
  const mistakes = error.answer?.mistakes;
  if (!mistakes) return html`<${Failure} error=${error} />`;
  const lines = new Set(mistakes.map(({ list, row, key, message }) =>
    sentence([list === "sheet" && row > 0 && `Row ${row}`, list === "sheet" ? key : LABELS[key] ?? key, message].filter(Boolean).join(": "))));
  return html`
    <${Notice} tone="bad">
      <strong>Nothing was changed. Correct ${lines.size > 1 ? `these ${count(lines.size)} mistakes` : "this"} and try again.</strong>
      <ul class="scrolling" tabindex="0">${[...lines].map((line) => html`<li>${prose(line)}</li>`)}</ul>
    <//>`;
}

const reveal = (element) => element?.scrollIntoView({ block: "center" });

/** A dialog that closes once `onSubmit` has succeeded, and otherwise says why it did not. */
export function FormDialog({ title, submit, ready = true, onSubmit, onClose, children }) {
  const id = useId();
  const action = useAction(async () => (await onSubmit(), onClose()));
  return html`
    <${Dialog} title=${title} onClose=${onClose}
      actions=${html`<${Button} kind="primary" type="submit" form=${id} disabled=${!ready} busy=${action.busy}>${submit}<//>`}>
      <${Form} id=${id} class="stack" onSubmit=${action.run}>${children}<//>
      ${action.error && html`<div ref=${reveal}><${Refusal} error=${action.error} /></div>`}
    <//>`;
}

export function Pager({ offset, size, total, onChange }) {
  const turn = (to, text) => html`<${Button} kind="small" busy=${to < 0 || to >= total} onClick=${() => to >= 0 && to < total && onChange(to)}>${text}<//>`;
  return total > size && html`
    <div class="actions pager">
      <small>${count(offset + 1)} to ${count(Math.min(offset + size, total))} of ${count(total)}</small>
      ${turn(offset - size, "Previous")}${turn(offset + size, "Next")}
    </div>`;
}
