// One product of the results: why it is where it is, its fields, and a position to pin it at.

import { words } from "../../core/format.js";
import { html, useState } from "../../core/html.js";
import { TextField } from "../../components/index.js";
import { FormDialog, nameOf } from "./parts.js";
import { useEditor } from "./store.js";
import { IN_WORDS, reasonInWords } from "./wording.js";

export const PositionField = (rest) => html`<${TextField} label="Pin at position" inline type="number" min="1" max="100000" required ...${rest} />`;

export function ProductDialog({ result: { product, position, engine_position, reasons, variants }, onPin, onClose }) {
  const zone = useEditor().setup.time_zone;
  const [wanted, setWanted] = useState(position);
  const why = (one) => (one.written ? IN_WORDS[one.origin](one.written, zone) : `${reasonInWords(one)}, which only an engineer can change`);
  return html`
    <${FormDialog} title=${nameOf(product)} submit="Pin" onSubmit=${() => onPin(product, Number(wanted))} onClose=${onClose}>
      <${PositionField} value=${wanted} onChange=${setWanted} />
      <h3>Why it is at ${position}</h3>
      <ul class="lines">
        <li>${engine_position ? `The shop's search had it at ${engine_position}, before ranking.` : "The shop's search did not find it. It shows only if your shop fetches pinned products."}</li>
        ${reasons.map((one) => html`<li>${one.displaced && "Moved by another pin. "}${why(one)}</li>`)}
        ${variants.length > 0 && html`<li>It also stands for ${variants.map(nameOf).join(", ")}.</li>`}
      </ul>
      <h3>Its fields</h3>
      <dl class="fields">${Object.entries(product.fields).map(([name, value]) => html`
        <div><dt><small>${words(name)}</small></dt><dd dir="auto">${(typeof value === "string" ? value : JSON.stringify(value)).slice(0, 300)}</dd></div>`)}</dl>
    <//>`;
}
