// The frame of every page: the menu, the tenant, and news of the policy, of outages and of health.

import { href, tenantHref, tenantName, usePlace } from "./core/address.js";
import { ask } from "./core/api.js";
import { html, useEffect, useErrorBoundary, useRef, useState } from "./core/html.js";
import { ConsoleContext } from "./core/loading.js";
import { Button, Card, Empty, Failure, Loading, Notice, Select } from "./components/index.js";
import { Health } from "./pages/traffic/health.js";
import { PAGES } from "./pages/index.js";

const CHECK_EVERY_MS = 5_000;

/** Keeps the overview current, as policies change while the gateway runs. */
function useOverview(place) {
  const [state, setState] = useState({ refreshes: 0 });
  const turns = useRef({ asked: 0, shown: 0 }).current;

  async function check(refresh = false) {
    const turn = ++turns.asked;
    const outcome = await ask("overview").then((overview) => ({ overview, error: null }), (error) => ({ error }));
    const isLatest = turn > turns.shown;
    if (isLatest) turns.shown = turn;
    putInAddress(outcome.overview?.tenant);
    setState((old) => ({
      ...old,
      ...(isLatest && outcome),
      refreshes: old.refreshes + Number(refresh || Boolean(old.error && !outcome.error)),
    }));
  }

  useEffect(() => void check(), [place.page, place.state.tenant]);
  useEffect(() => {
    const checkIfSeen = () => document.hidden || check();
    const timer = setInterval(checkIfSeen, CHECK_EVERY_MS);
    document.addEventListener("visibilitychange", checkIfSeen);
    return () => (clearInterval(timer), document.removeEventListener("visibilitychange", checkIfSeen));
  }, []);
  return { ...state, check: () => check(), refresh: () => check(true) };
}

/** Writes the tenant before the "#". Its pictures are allowed only in a page that was loaded so. */
function putInAddress(tenant) {
  if (!tenant || (tenantName() ?? tenant.name) !== tenant.name) return;
  const isNew = new URLSearchParams(location.search).get("tenant") !== tenant.name;
  if (isNew || /[?&]tenant=/.test(location.hash)) history.replaceState(null, "", tenantHref(tenant.name));
  if (isNew && tenant.has_pictures) location.reload();
}

export function Shell({ onSignOut }) {
  const place = usePlace();
  const { overview, error, refreshes, check, refresh } = useOverview(place);
  const { tenant, tenants = [], mistakes = [], editor } = overview ?? {};
  const pages = PAGES.filter((page) => !(editor && page.adminOnly));
  const page = place.page ? pages.find(({ name }) => name === place.page) : pages[0];
  const main = useRef();
  useEffect(() => {
    document.title = [page?.title, tenant?.name, "rerank-gateway"].filter(Boolean).join(" · ");
  });
  useEffect(() => {
    if (!overview) return;
    main.current.focus({ preventScroll: true });
    scrollTo(0, 0);
  }, [page]);

  // Another tenant has other pipelines and queries, so the page's state stays behind.
  const switchTenant = (name) => location.assign(`?${new URLSearchParams({ tenant: name })}${href(page?.name ?? "")}`);
  return html`
    <header class="top">
      <span class="brand"><img src="/console/assets/icon.svg" alt="" width="26" height="26" />rerank-gateway</span>
      <nav aria-label="Pages">
        ${pages.filter(({ unlisted }) => !unlisted).map((one) =>
          html`<a href=${href(one.name)} aria-current=${one === page ? "page" : null}>${one.title}</a>`)}
      </nav>
      <div class="account">
        ${overview && html`<${Select} label="Tenant" inline value=${tenant?.name ?? ""} onChange=${switchTenant}
          options=${[...(tenant ? [] : [["", "Choose"]]), ...tenants]} />`}
        ${onSignOut && html`<${Button} kind="plain" onClick=${onSignOut}>Sign out<//>`}
      </div>
    </header>
    <main ref=${main} tabindex="-1">
      <${ConsoleContext.Provider} value=${{ tenant, editor, pages, refreshes, check, refresh, outage: error }}>
        <div class="news">
          ${error && html`<${Failure} error=${error} onRetry=${refresh}>
            ${error.status === 403 && html` <a href="/console">Open your own tenant</a>`}<//>`}
          ${mistakes.length > 0 && html`<${Notice} tone="warn" role="alert">
            <strong>An edit was refused, so the last good configuration is still serving.</strong>
            <ul>${mistakes.map((mistake) => html`<li>${mistake}</li>`)}</ul><//>`}
          ${tenant && html`<${PolicyChange} key=${tenant.name} version=${tenant.version} />`}
          ${tenant && page && (page === pages[0] || page.name === "traffic") && html`<${Health} key="health of ${tenant.name}" reloadsPage=${page.name === "traffic"} />`}
        </div>
        ${!overview ? !error && html`<${Loading} />`
          : !tenant ? html`<${Card}><${Empty} title=${`There is no tenant “${tenantName()}”`} advice="Choose one from the list at the top." /><//>`
          : !page ? html`<${Card}><${Empty} title=${`There is no page “${place.page}”`} advice="Choose one from the menu." /><//>`
          : html`<${Page} key=${`${page.name} ${tenant.name}`} page=${page} />`}
      <//>
    </main>`;
}

function PolicyChange({ version }) {
  const [seen, setSeen] = useState(version);
  return version !== seen && html`<${Notice} tone="accent" role="status"
    action=${html`<${Button} kind="small" onClick=${() => setSeen(version)}>Dismiss<//>`}>
    The policy has changed, and this page follows its new version, ${version}.<//>`;
}

/** A fault in one page leaves the menu working. */
function Page({ page }) {
  const [error, reset] = useErrorBoundary(reportError);
  return error
    ? html`<${Failure} error=${new Error(`This page could not be drawn: ${error.message}`)} onRetry=${reset} />`
    : html`<${page.View} />`;
}
