// The learned queries as a map that can be searched and zoomed, beside a list of their clusters.

import { useAddress } from "../../core/address.js";
import { count, plural } from "../../core/format.js";
import { html, useEffect, useMemo, useRef, useState } from "../../core/html.js";
import { useSize } from "../../core/loading.js";
import { Button, QueryLink, TextField } from "../../components/index.js";
import { labels, spread } from "./map_layout.js";

const HEIGHT = 440;
const PADDING = 52;
const GOLDEN_ANGLE = 137.5;
const MOST_ZOOM = 16;
const ARROWS = { ArrowLeft: [-60, 0], ArrowRight: [60, 0], ArrowUp: [0, -60], ArrowDown: [0, 60] };
const WHOLE = { zoom: 1, x: 0.5, y: 0.5 };

const colourOf = (cluster) => `oklch(0.62 0.15 ${(280 + cluster * GOLDEN_ANGLE) % 360})`;
const plain = (text) => text.normalize("NFKD").replace(/\p{M}/gu, "").toLowerCase().trim();

/** `x` and `y`, the centre as shares of the map, stay where the view is within the map. */
function within({ zoom, x, y }) {
  const times = Math.min(Math.max(zoom, 1), MOST_ZOOM);
  const bound = (share) => Math.min(Math.max(share, 0.5 / times), 1 - 0.5 / times);
  return { zoom: times, x: bound(x), y: bound(y) };
}

export function QueryMap({ queries, clusters }) {
  const [{ find, cluster: chosen }, go] = useAddress({ find: "", cluster: "" });
  const [frame, width] = useSize();
  const [view, setView] = useState(WHOLE);
  const dragged = useRef();
  const isFound = ({ query }) => plain(query).includes(plain(find));
  const isLit = (one) => isFound(one) && (!chosen || clusters[one.cluster].name === chosen);
  const choose = (name) => go({ cluster: name === chosen ? "" : name }, { replace: true });

  const placed = useMemo(() => (width ? spread(queries.map((one) => ({
    ...one,
    x: PADDING + one.x * (width - 2 * PADDING),
    y: PADDING + one.y * (HEIGHT - 2 * PADDING),
    r: 3 + 11 * Math.sqrt(one.frequency / queries[0].frequency),
  }))) : []), [queries, width]);
  const dots = placed
    .map((dot) => ({ ...dot, x: width / 2 + (dot.x - view.x * width) * view.zoom, y: HEIGHT / 2 + (dot.y - view.y * HEIGHT) * view.zoom }))
    .filter(({ x, y }) => x > 0 && x < width && y > 0 && y < HEIGHT);

  const pan = (right, down) => setView((old) => within({ ...old, x: old.x + right / width / old.zoom, y: old.y + down / HEIGHT / old.zoom }));
  /** It heads for the commonest query that is lit, unless the map has been moved. */
  function zoomBy(factor) {
    const aim = (view.zoom === 1 || find) && placed.find(isLit);
    setView(within({ ...view, ...(aim && { x: aim.x / width, y: aim.y / HEIGHT }), zoom: view.zoom * factor }));
  }
  function drag({ buttons, clientX, clientY }) {
    if (buttons && dragged.current) pan(dragged.current[0] - clientX, dragged.current[1] - clientY);
    dragged.current = [clientX, clientY];
  }
  function step(event) {
    if (!ARROWS[event.key] || view.zoom === 1) return;
    event.preventDefault();
    pan(...ARROWS[event.key]);
  }

  const list = useRef();
  useEffect(() => void list.current.querySelector("[aria-pressed=true]")?.parentElement.scrollIntoView({ block: "nearest" }), [chosen]);
  const found = queries.filter(isFound);
  return html`
    <div class="actions map-controls">
      <${TextField} label="Find a query" hideLabel type="search" placeholder="Find a query" value=${find}
        onChange=${(value) => (go({ find: value, cluster: "" }, { replace: true }), setView(WHOLE))} />
      <small role="status">${find ? `${count(found.length)} of ` : ""}${plural(queries.length, "query", "queries")}</small>
      <${Button} kind="small" onClick=${() => zoomBy(2)}>Zoom in<//>
      <${Button} kind="small" onClick=${() => zoomBy(0.5)}>Zoom out<//>
    </div>
    <div class="atlas">
      <div ref=${frame} class="map ${view.zoom > 1 ? "zoomed" : ""}" tabindex="0" role="group"
        aria-label="A map of the queries in the list of clusters. Once it is zoomed, drag it or use the arrow keys."
        onPointerDown=${({ clientX, clientY }) => (dragged.current = [clientX, clientY])} onPointerMove=${drag} onKeyDown=${step}>
        <svg height=${HEIGHT} aria-hidden="true">
          ${dots.map((dot) => html`
            <circle cx=${dot.x} cy=${dot.y} r=${dot.r} fill=${colourOf(dot.cluster)} class=${isLit(dot) ? null : "faded"} onClick=${() => choose(clusters[dot.cluster].name)}>
              <title>${dot.query}: ${plural(dot.frequency, "session")}</title>
            </circle>`)}
          ${labels(dots.filter(isLit), width).map(({ text, x, y }) => html`<text x=${x} y=${y + 4} text-anchor="middle">${text}</text>`)}
        </svg>
      </div>
      <ul ref=${list} aria-label="Clusters">
        ${clusters.map(({ name, frequency }, at) => {
          const own = found.filter(({ cluster }) => cluster === at).map(({ query }) => query);
          const isOpen = name === chosen || Boolean(find);
          return own.length > 0 && html`
            <li key=${name}>
              <${Button} aria-pressed=${String(name === chosen)} onClick=${() => choose(name)}>
                <b class="key" style="--colour: ${colourOf(at)}">${name}</b><span title="Sessions">${count(frequency)}</span>
                ${!isOpen && html`<small>${own.filter((query) => query !== name).join(", ")}</small>`}
              <//>
              ${isOpen && html`<p class="queries">${own.map((query) => html`<${QueryLink} query=${query} />`)}</p>`}
            </li>`;
        })}
      </ul>
    </div>`;
}
