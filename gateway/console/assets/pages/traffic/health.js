// The answer to "is search healthy?". Each problem has advice, and a link to where it is dealt with.

import { href } from "../../core/address.js";
import { ask } from "../../core/api.js";
import { moment, plural } from "../../core/format.js";
import { html, useEffect, useRef, useState } from "../../core/html.js";
import { useConsole, useLoad } from "../../core/loading.js";
import { Chip, Loaded, prose, reveal } from "../../components/index.js";

const CHECK_EVERY_MS = 30_000;

/** For each kind of problem: advice, the link's text, and the page and state that it leads to. */
const REMEDIES = {
  provider_failing: ["", "See its failures and what to do", "traffic", { show: "providers" }],
  budget_spent: ["Raise its `budget_usd`, or wait.", "See the budgets", "traffic", { show: "budgets" }],
  searches_degraded: ["", "See what the providers did", "traffic", { show: "providers" }],
  searches_failing: ["", "See how many, and what to do", "traffic", { show: "losses" }],
  load_shed: ["Add workers or replicas.", "See what was refused", "traffic", { show: "losses" }],
  rate_limited: ["Raise `rate_limit` if the traffic is real.", "See what was refused", "traffic", { show: "losses" }],
  edit_refused: ["", "See which version is live", "traffic", { show: "versions" }],
  pins_missing: ["Have your backend fetch pinned products, or remove the pin.", "See the pins that miss", "merchandising", { tab: "campaigns" }],
  feedback_stopped: ["", "Check the feedback", "quality", { show: "feedback" }],
  feedback_unmatched: ["", "Check the feedback", "quality", { show: "feedback" }],
  log_dropped: ["", "See how many", "traffic", { show: "losses" }],
  aggregation_behind: ["This is usual for a while after an upgrade.", "See how far the reports go", "quality", { show: "feedback" }],
};

export function Health({ reloadsPage }) {
  const [turn, setTurn] = useState(0);
  useEffect(() => {
    const timer = setInterval(() => document.hidden || setTurn((old) => old + 1), CHECK_EVERY_MS);
    return () => clearInterval(timer);
  }, []);
  const health = useLoad((signal) => ask("health", {}, { signal }), [turn]);

  // The page below must not contradict the answer, so it loads again when the problems change.
  const found = health.data?.problems.map(({ kind, subject, severity }) => [kind, subject, severity]).join();
  const [{ refresh }, before] = [useConsole(), useRef()];
  useEffect(() => {
    if (found === undefined) return;
    if (reloadsPage && (before.current ?? found) !== found) refresh();
    before.current = found;
  }, [found]);
  return html`<section class="health" aria-label="Is search healthy?"><${Loaded} of=${health}>${answer}<//></section>`;
}

function headline(problems, requests, recent) {
  const errors = problems.filter(({ severity }) => severity === "error").length;
  if (errors) return ["bad", "Search is not healthy", `${plural(errors, "problem affects", "problems affect")} shoppers.`];
  if (problems.length) return ["warn", "Search needs attention", `There ${problems.length > 1 ? "are" : "is"} ${plural(problems.length, "warning")}.`];
  if (!requests) return ["", "No searches in the last 24 hours", "No problem is known."];
  if (!recent) return ["", "No searches in the last hour", "If shoppers are searching, check that your backend reaches the gateway, with the right key."];
  return ["good", "Search is healthy", `${plural(requests, "search", "searches")} in the last 24 hours, and no problem now.`];
}

function answer({ problems, requests, recent }) {
  const [tone, verdict, detail] = headline(problems, requests, recent);
  return html`
    <div class="answer ${tone}">
      <p role="status"><strong>${verdict}</strong> ${detail}</p>
      ${problems.length > 0 && html`<ul>${problems.map(problem)}</ul>`}
    </div>`;
}

function problem({ kind, severity, message, last_seen }) {
  const [advice, action, page, state] = REMEDIES[kind];
  return html`
    <li>
      <${Chip} tone=${severity === "error" ? "bad" : "warn"}>${severity === "error" ? "Error" : "Warning"}<//>
      <p>${prose(`${message} ${advice}`)} ${last_seen && html`<small>Last seen ${moment(last_seen)} UTC</small>`}</p>
      <a href=${href(page, state)} onClick=${() => reveal(state.show)}>${action}</a>
    </li>`;
}
