// Another editor published first. Both sets of changes are kept, and the editor settles any that clash.

import { ask } from "../../core/api.js";
import { count } from "../../core/format.js";
import { html, useState } from "../../core/html.js";
import { useLoad } from "../../core/loading.js";
import { Button, Loaded } from "../../components/index.js";
import { Difference } from "./difference.js";
import { isEmpty } from "./draft.js";
import { FormDialog, Pager } from "./parts.js";
import { useEditor } from "./store.js";
import { timeInWords } from "./times.js";
import { IN_WORDS } from "./wording.js";

const PAGE = 20;

export function CombineDialog({ onDone, onClose }) {
  const { draft, replace, published, setup } = useEditor();
  const [made, setMade] = useState({});
  const [offset, setOffset] = useState(0);
  const merge = (given, signal) => ask("merchandising/merge", {}, { body: { ...draft, ...given }, signal });
  const loaded = useLoad(async (signal) => {
    const { clashes, draft: { base_version: onto } } = await merge({}, signal);
    const difference = await ask("/v1/merchandising/difference", { from: draft.base_version, to: onto, limit: 200 }, { signal });
    const { versions } = await ask("/v1/merchandising/versions", { before: onto + 1, limit: 5 }, { signal });
    return { clashes, onto, difference, versions: versions.filter(({ version }) => version > draft.base_version) };
  }, [draft]);
  const { clashes = [], onto } = loaded.data ?? {};
  // Choices hold only for the clashes that they were made on.
  const choices = made.onto === onto && made.draft === draft ? made.choices : {};
  const choose = (more) => setMade({ onto, draft, choices: { ...choices, ...more } });
  const all = (side) => () => choose(Object.fromEntries(clashes.map((_, at) => [at, side])));

  async function combine() {
    const merged = await merge({ onto, keep_mine: [...clashes.keys()].filter((at) => choices[at] === "mine") });
    published(onto, { isDraft: false });
    replace(merged.draft);
    onDone(!isEmpty(merged.draft));
  }
  const option = (clash, at, side, label) => html`
    <label class="check"><input type="radio" name="clash-${at}" checked=${choices[at] === side} onChange=${() => choose({ [at]: side })} />
      <span><b>${label}:</b> ${clash[side].map((row) => IN_WORDS[clash.kind](row, setup.time_zone)).join("; ") || "Removed"}</span></label>`;
  return html`
    <${FormDialog} title="Someone else published first" submit="Combine with my draft" onSubmit=${combine} onClose=${onClose}
      ready=${Boolean(loaded.data) && Object.keys(choices).length === clashes.length}>
      <${Loaded} of=${loaded}>${({ versions, difference }) => html`
        <p>Your draft has not been published. Combine it with their changes, and then review it again.</p>
        <ul class="lines">${versions.map(({ version, editor, at, note }) => html`
          <li>Version ${version}, by <b>${editor}</b> on ${timeInWords(at, setup.time_zone)}${note && `: ${note}`}</li>`)}</ul>
        <${Difference} difference=${difference} />
        ${!clashes.length ? html`<p>You changed different things, so all of both is kept.</p>` : html`
          <div class="actions"><h3>You both changed ${clashes.length > 1 ? `these ${count(clashes.length)}` : "this"}. Choose which to keep.</h3>
            ${clashes.length > 1 && html`<${Button} kind="small" onClick=${all("mine")}>All mine<//><${Button} kind="small" onClick=${all("theirs")}>All theirs<//>`}</div>
          ${clashes.slice(offset, offset + PAGE).map((clash, at) => html`
            <fieldset key=${offset + at}><legend class="unseen">Choice ${offset + at + 1}</legend>${option(clash, offset + at, "mine", "Mine")}${option(clash, offset + at, "theirs", "Theirs")}</fieldset>`)}
          <${Pager} offset=${offset} size=${PAGE} total=${clashes.length} onChange=${setOffset} />`}`}<//>
    <//>`;
}
