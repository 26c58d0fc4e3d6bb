// The products of a search, in the order that shoppers would see.

import { count, plural } from "../../core/format.js";
import { html, useState } from "../../core/html.js";
import { Button, Chip } from "../../components/index.js";
import { curationsOf, reasonsOf } from "./curate.js";
import { useMoving } from "./dragging.js";
import { nameOf, Picture } from "./parts.js";
import { reasonInWords, TONES } from "./wording.js";

const AT_A_TIME = 24;
const ACTIONS = { pin: "Pin", boost: "Boost", bury: "Bury", hide: "Hide" };

export function Grid({ results, onPin, onToggle, onOpen }) {
  const [shown, setShown] = useState(AT_A_TIME);
  const page = results.slice(0, shown);
  const moving = useMoving(page.length, ({ product }, to) => onPin(product, to), onOpen);
  const { move } = moving;
  return html`
    <p id="how-to-move" class="lead">Drag a product to pin it. Or go to its number, press the arrow keys, then Enter.</p>
    <p class="unseen" role="status">${move?.to && `Position ${move.to}. Enter pins it here, and Escape cancels.`}</p>
    <ol class="products" aria-label="Results">
      ${page.map((result) => html`<${Product} key=${result.product.id ?? result.position} ...${{ result, moving, onToggle }} />`)}
    </ol>
    ${results.length > shown && html`<${Button} onClick=${() => setShown(shown + AT_A_TIME)}>Show more (${count(results.length - shown)} left)<//>`}`;
}

function Product({ result, moving: { move, ...handlers }, onToggle }) {
  const { product, position, pinned, variants, engine_position } = result;
  const [name, offset] = [nameOf(product), move?.from === position && move.offset];
  const done = curationsOf(result).map(({ action }) => action);
  const price = product.fields.price;
  return html`
    <li data-position=${position} data-id=${product.id} data-target=${move?.to === position ? `Pin at ${position}` : null}
      class=${move?.from === position ? "moving" : null} ...${product.id != null && handlers.product(result)}>
      <div class=${pinned ? "tile pinned" : "tile"} style=${offset ? `translate: ${offset[0]}px ${offset[1]}px` : ""}>
        <button type="button" class="handle" aria-label="Move ${name}, at ${position}" aria-describedby="how-to-move"
          disabled=${product.id == null} ...${handlers.handle(result)}>${position}</button>
        <${Picture} product=${product} />
        <b dir="auto" title=${name}>${name}</b>
        <small><span>${product.id ?? "No id, so only rules can move it"}</span>${typeof price !== "object" && html`<span>${price}</span>`}</small>
        <p>
          ${reasonsOf(result).filter(({ action }) => action !== "collapse").map((one) => html`<${Chip} tone=${TONES[one.action]}>${reasonInWords(one)}<//>`)}
          ${variants.length > 0 && html`<${Chip}>+${plural(variants.length, "variant")}<//>`}
          ${engine_position == null && html`<${Chip} tone="warn">Not found by this search<//>`}
        </p>
        ${product.id != null && html`<div class="choices">${Object.entries(ACTIONS).map(([action, text]) => html`
          <button type="button" data-action=${action} aria-label="${text} ${name}" aria-pressed=${String(done.includes(action))}
            onClick=${() => onToggle(product, action)}>${text}</button>`)}</div>`}
      </div>
    </li>`;
}
