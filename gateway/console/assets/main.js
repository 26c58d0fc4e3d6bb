// Signing in and out. The form is in page.html, so that the server can say why it is needed.

import { accessKey, ask } from "./core/api.js";
import { forgetFiles } from "./core/files.js";
import { html, render } from "./core/html.js";
import { prose } from "./components/basics.js";
import { Shell } from "./shell.js";

const [form, refusal, key, app] = ["sign-in", "refusal", "key", "app"].map((id) => document.getElementById(id));

function showConsole(shown) {
  form.hidden = shown;
  document.getElementById("signed-out").hidden = shown;
  render(shown ? html`<${Shell} onSignOut=${accessKey.get() && signOut} />` : null, app);
}

function refuse(message) {
  accessKey.forget();
  showConsole(false);
  render(prose(message), refusal);
  key.select();
}

async function signOut() {
  accessKey.forget();
  await forgetFiles().finally(() => location.reload());
}

addEventListener("refused", ({ detail }) => refuse(detail));
form.addEventListener("submit", async (event) => {
  event.preventDefault();
  if (/[^ -~]/.test(key.value.trim())) return refuse("That has characters that no key can have. Copy it again.");
  accessKey.set(key.value.trim());
  render("Signing in…", refusal);
  try {
    await ask("overview", { tenant: null });
    form.reset();
    showConsole(true);
  } catch (error) {
    refuse(error.message);
  }
});

// Until all pages had loaded, nothing would have handled the form.
form.querySelector("button").disabled = false;

const refused = refusal.textContent;
refusal.replaceChildren();
if (refused && !accessKey.get()) refuse(refused);
else showConsole(true);
