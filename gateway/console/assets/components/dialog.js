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
  // `cancel` comes at once, whereas `close` comes late and would undo a quick reopening. A file picker's `cancel` bubbles up here too.
  const cancelled = ({ target }) => target === dialog.current && onClose();
  return html`
    <dialog ref=${dialog} aria-labelledby=${id} onCancel=${cancelled}>
      <h2 id=${id}>${title}</h2>
      <div class="stack">${children}</div>
      <div class="actions"><${Button} onClick=${onClose}>Cancel<//>${actions}</div>
    </dialog>`;
}
