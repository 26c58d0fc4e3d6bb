// A modal dialog, open for as long as it is drawn. The browser holds the focus in it, and Escape closes it.

import { html, useId, useLayoutEffect, useRef } from "../core/html.js";
import { Button } from "./basics.js";

export function Dialog({ title, onClose, actions, children }) {
  const [dialog, id] = [useRef(), useId()];
  useLayoutEffect(() => {
    const [element, opener] = [dialog.current, document.activeElement];
    element.showModal();
    return () => (element.close(), opener?.focus());
  }, []);
  return html`
    <dialog ref=${dialog} aria-labelledby=${id} onClose=${() => dialog.current && onClose()}>
      <h2 id=${id}>${title}</h2>
      <div class="stack">${children}</div>
      <div class="actions"><${Button} onClick=${onClose}>Cancel<//>${actions}</div>
    </dialog>`;
}
