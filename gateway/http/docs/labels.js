// RapiDoc's fields have no labels for screen readers, so this names each one as it is drawn.

const watched = new WeakSet();

function watch(root) {
  if (watched.has(root)) return;
  watched.add(root);
  new MutationObserver(() => label(root)).observe(root, { childList: true, subtree: true });
  label(root);
}

function label(root) {
  for (const element of root.querySelectorAll("*")) {
    if (element.shadowRoot) watch(element.shadowRoot);
    if (element.matches("input, textarea") && !element.labels?.length) {
      element.ariaLabel ||= element.dataset.pname || element.placeholder || "Request body";
    }
  }
}

await customElements.whenDefined("rapi-doc");
watch(document.body);
