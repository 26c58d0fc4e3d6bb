// Signing in, the tenant switcher, and which page shows.

import { adminKey, ask } from "./api.js";
import { fill, h, loader, notice, prose } from "./dom.js";
import { experiments } from "./experiments.js";
import { playground } from "./playground.js";
import { quality } from "./quality.js";
import { traffic } from "./traffic.js";

const PAGES = new Map(Object.entries({ playground, traffic, experiments, quality }));
const byId = (id) => document.getElementById(id);
const load = loader(byId("view"));

function place() {
  const [page, parameters] = location.hash.slice(1).split("?");
  return { page: PAGES.has(page) ? page : "playground", tenant: new URLSearchParams(parameters).get("tenant") };
}

const address = (page, tenant) => `#${page}?${new URLSearchParams({ tenant })}`;

function setSignedIn(signedIn) {
  byId("sign-in").hidden = signedIn;
  for (const id of ["pages", "account", "mistakes", "view"]) byId(id).hidden = !signedIn;
  byId("sign-out").hidden = !adminKey.get();
}

function show() {
  fill(byId("view"));
  return load(async () => {
    // Asked for each time, as policies change while the gateway runs.
    const { tenants, mistakes } = await ask("overview");
    const { page, tenant: wanted } = place();
    const tenant = tenants.find(({ name }) => name === wanted) ?? tenants[0];
    setSignedIn(true);
    fill(byId("tenant"), tenants.map(({ name }) => h("option", { value: name, selected: name === tenant.name }, name)));
    for (const link of byId("pages").children) {
      const target = link.hash.slice(1).split("?")[0];
      link.href = address(target, tenant.name);
      link.ariaCurrent = target === page ? "page" : null;
      if (target === page) document.title = `${link.textContent} · ${tenant.name} · rerank-gateway`;
    }
    fill(byId("mistakes"), mistakes.length > 0 && notice("warn",
      h("strong", {}, "An edit was refused, so the last good configuration is still serving."),
      h("ul", {}, mistakes.map((mistake) => h("li", {}, mistake)))));
    return PAGES.get(page)(tenant);
  });
}

function refuse(message) {
  adminKey.forget();
  setSignedIn(false);
  fill(byId("refusal"), prose(message));
  byId("key").focus();
}

addEventListener("refused", ({ detail }) => refuse(detail));
addEventListener("hashchange", () => {
  if (document.activeElement !== byId("tenant")) byId("view").focus({ preventScroll: true });
  show();
});
byId("tenant").addEventListener("change", ({ target }) => (location.hash = address(place().page, target.value)));
byId("sign-out").addEventListener("click", () => {
  adminKey.forget();
  location.reload();
});
byId("sign-in").addEventListener("submit", (event) => {
  event.preventDefault();
  const key = byId("key").value.trim();
  event.target.reset();
  if (/[^ -~]/.test(key)) return refuse("That has characters that no key can have. Copy it again.");
  adminKey.set(key);
  show();
});

if (adminKey.get()) byId("sign-in").hidden = true;
show();
