// Finding a product that is not in the results, to pin it.

import { ask } from "../../core/api.js";
import { html, useState } from "../../core/html.js";
import { useLoad } from "../../core/loading.js";
import { Button, Dialog, Form, Loaded, TextField } from "../../components/index.js";
import { nameOf, Picture } from "./parts.js";
import { PositionField } from "./product.js";

const PLACES = { source: "the shop's search", capture: "recent searches", demo: "the demo catalogue" };

export function Finder({ onPin, onClose }) {
  const [[typed, setTyped], [text, setText], [position, setPosition]] = [useState(""), useState(""), useState(1)];
  const found = useLoad((signal) => (text ? ask("merchandising/products", { text }, { signal }) : null), [text]);
  const pin = (product) => (onPin(product, Number(position)), onClose());
  return html`
    <${Dialog} title="Find a product" onClose=${onClose}>
      <${Form} class="bar" onSubmit=${() => setText(typed.trim())}>
        <${TextField} label="Name or id" type="search" maxlength="200" value=${typed} onChange=${setTyped} />
        <${Button} type="submit">Find<//>
      <//>
      <${PositionField} value=${position} onChange=${setPosition} />
      <${Loaded} of=${found}>${(data) => data && html`
        <p class="lead" role="status">${data.products.length ? "Found" : "Nothing was found"} in ${PLACES[data.origin]}.</p>
        <ul class="rows">${data.products.map((product) => html`
          <li><${Picture} product=${product} /><span dir="auto">${nameOf(product)}<small>${product.id}</small></span>
            <${Button} kind="small" aria-label="Pin ${nameOf(product)}" onClick=${() => pin(product)}>Pin<//></li>`)}</ul>
        ${!data.products.length && html`<p><${Button} kind="small" onClick=${() => pin({ id: text })}>Pin the id “${text}” anyway<//></p>`}`}<//>
    <//>`;
}
