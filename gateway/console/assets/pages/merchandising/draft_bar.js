// What the draft holds, and the way to undo, discard or publish it.

import { ask } from "../../core/api.js";
import { html, useState } from "../../core/html.js";
import { useLoad } from "../../core/loading.js";
import { Button, Notice } from "../../components/index.js";
import { CombineDialog } from "./combine.js";
import { differenceInWords } from "./difference.js";
import { isEmpty } from "./draft.js";
import { FormDialog } from "./parts.js";
import { PublishDialog } from "./publish.js";
import { useEditor } from "./store.js";

export function DraftBar() {
  const { draft, live, undo, replace, saving, cannotSave } = useEditor();
  const [dialog, setDialog] = useState(null);
  const [note, setNote] = useState("");
  const hasDraft = !isEmpty(draft);
  const changes = useLoad((signal) => (hasDraft ? ask("merchandising/changes", {}, { body: draft, signal }) : null), [draft]);
  const isBehind = draft.base_version < live;
  const summary = changes.data ? differenceInWords(changes.data) || "no changes" : "changes";
  const close = (name) => () => setDialog((open) => (open === name ? null : open));
  return html`
    <div class=${hasDraft ? "actions draft-bar open" : "actions draft-bar"}>
      <p role="status" aria-busy=${changes.busy || saving ? "true" : null}>${hasDraft
        ? html`<b>Draft: ${summary}.</b> <small>${saving ? "Saving…" : cannotSave ? "" : "Saved in this browser."}</small>`
        : html`<b>${live ? `Version ${live} is live.` : "Nothing is published yet."}</b> <small>You have no draft.</small>`}</p>
      <${Button} kind="small" busy=${!undo} onClick=${() => undo && undo()}>Undo<//>
      <${Button} kind="small" busy=${!hasDraft} onClick=${() => hasDraft && setDialog("discard")}>Discard…<//>
      <${Button} kind="primary" busy=${!hasDraft} onClick=${() => hasDraft && setDialog(isBehind ? "combine" : "publish")}>Review and publish…<//>
    </div>
    ${hasDraft && cannotSave && html`<${Notice} tone="bad">This browser cannot save your draft. Publish or export it before you leave this page.<//>`}
    ${isBehind && html`<${Notice} tone="warn" role="status" action=${html`<${Button} kind="small" onClick=${() => setDialog("update")}>Combine…<//>`}>
      Version ${live} was published after you began. Your draft is safe, and does not include it yet.<//>`}
    ${dialog === "discard" && html`<${FormDialog} title="Discard your draft?" submit="Discard" onSubmit=${() => replace(null)} onClose=${close("discard")}>
      <p>It holds ${summary}. What is published stays as it is.</p><//>`}
    ${dialog === "publish" && html`<${PublishDialog} ...${{ changes, note, setNote }} onBehind=${() => setDialog("combine")} onClose=${close("publish")} />`}
    ${["combine", "update"].includes(dialog) && html`<${CombineDialog} onDone=${(left) => dialog === "combine" && left && setDialog("publish")} onClose=${close(dialog)} />`}`;
}
