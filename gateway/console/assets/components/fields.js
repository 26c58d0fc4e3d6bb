// Form fields. `onChange` gets the value. A label stands above its field, unless `inline` or `hideLabel`.

import { html, useId, useState } from "../core/html.js";

function Field({ label, hint, inline, hideLabel, draw }) {
  const id = useId();
  return html`
    <div class=${inline ? "field inline" : "field"}>
      <label for=${id} class=${hideLabel ? "unseen" : null}>${label}</label>
      ${draw({ id, "aria-describedby": hint ? `${id}-hint` : null })}
      ${hint && html`<small id="${id}-hint">${hint}</small>`}
    </div>`;
}

/** With `rows`, it takes several lines. */
export const TextField = ({ label, hint, inline, hideLabel, onChange, ...rest }) => html`
  <${Field} ...${{ label, hint, inline, hideLabel }} draw=${(own) =>
    html`<${rest.rows ? "textarea" : "input"} dir="auto" onInput=${({ target }) => onChange(target.value)} ...${own} ...${rest} />`} />`;

/** Each option is a string, or a value and its label. */
export const Select = ({ label, hint, inline, hideLabel, options, onChange, ...rest }) => html`
  <${Field} ...${{ label, hint, inline, hideLabel }} draw=${(own) => html`
    <select onChange=${({ target }) => onChange(target.value)} ...${own} ...${rest}>
      ${options.map((one) => (Array.isArray(one) ? one : [one, one])).map(([value, text]) => html`<option value=${value}>${text}</option>`)}
    </select>`} />`;

export const Checkbox = ({ label, onChange, ...rest }) =>
  html`<label class="check"><input type="checkbox" onChange=${({ target }) => onChange(target.checked)} ...${rest} />${label}</label>`;

export function FileButton({ label, onChange }) {
  function chosen({ target }) {
    if (target.files[0]) onChange(target.files[0]);
    target.value = ""; // So that the same file can be chosen again.
  }
  return html`<label class="button">${label}<input type="file" class="unseen" onChange=${chosen} /></label>`;
}

export const Form = ({ onSubmit, ...rest }) => html`<form onSubmit=${(event) => (event.preventDefault(), onSubmit())} ...${rest} />`;

/** What is typed and not yet submitted. It starts again from `saved` whenever that changes, as on Back. */
export function useDraft(saved) {
  const base = JSON.stringify(saved);
  const [draft, setDraft] = useState({ base, values: saved });
  if (draft.base !== base) Object.assign(draft, { base, values: saved });
  return [draft.values, (changes) => setDraft((old) => ({ base, values: { ...old.values, ...changes } }))];
}
