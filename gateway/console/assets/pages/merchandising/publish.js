// The review before publishing: what changes, what is flagged, and the effect on real searches.

import { ask } from "../../core/api.js";
import { count } from "../../core/format.js";
import { html } from "../../core/html.js";
import { useLoad } from "../../core/loading.js";
import { Loaded, Notice, TextField } from "../../components/index.js";
import { FLAGS } from "./curations.js";
import { Difference } from "./difference.js";
import { Effect } from "./effect.js";
import { FormDialog } from "./parts.js";
import { useEditor } from "./store.js";

export function PublishDialog({ changes, note, setNote, onBehind, onClose }) {
  const { draft, published } = useEditor();
  const listing = useLoad((signal) => ask("merchandising/curations", {}, { body: { ...draft, limit: 0 }, signal }), [draft]);
  const flagged = Object.entries(listing.data?.flags ?? {}).map(([kind, rows]) => `${FLAGS[kind]}: ${count(rows)}`);
  async function publish() {
    try {
      const { version } = await ask("merchandising/publish", {}, { body: { ...draft, note } });
      published(version, { isDraft: true });
      setNote("");
    } catch (error) {
      if (error.status !== 409) throw error;
      onBehind();
    }
  }
  return html`
    <${FormDialog} title="Review and publish" submit="Publish" onSubmit=${publish} onClose=${onClose}>
      <${TextField} label="Note for the history" maxlength="2000" placeholder="What this is for" value=${note} onChange=${setNote} />
      <h3>Your changes</h3>
      <${Loaded} of=${changes}>${(difference) => difference && html`<${Difference} difference=${difference} />`}<//>
      ${flagged.length > 0 && html`<${Notice} tone="warn">Some curations are flagged (${flagged.join("; ")}). You can publish, or look at them first under Curations.<//>`}
      <h3>Effect on recent searches</h3>
      <${Effect} />
    <//>`;
}
