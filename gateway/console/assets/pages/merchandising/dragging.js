// Moving a product to a position: by mouse from anywhere on it, by touch from its handle, and by arrow keys.

import { useEffect, useRef, useState } from "../../core/html.js";

const START_PX = 6;
const EDGE_PX = 70;
const SCROLL_PX = 12;

/** Gives the move under way, `{from, to, offset}`, and the handlers for a product and its handle. */
export function useMoving(size, onDrop, onPress) {
  const [move, setMove] = useState(null);
  const own = useRef({}).current;
  Object.assign(own, { onDrop });
  useEffect(() => () => own.listening?.abort(), []);

  function onPointerDown(down, result) {
    const isHandle = down.target.closest(".handle");
    own.dragged = false;
    if (down.button || !down.isPrimary || (!isHandle && (down.pointerType !== "mouse" || down.target.closest("button")))) return;
    own.listening?.abort();
    const { signal } = (own.listening = new AbortController());
    const [from, list] = [result.position, down.currentTarget.parentElement];
    let [pointer, to] = [down, null];

    function follow() {
      const { clientX: x, clientY: y } = pointer;
      const under = document.elementsFromPoint(x, y);
      const place = under.find((one) => one.parentElement === list);
      to = place ? Number(place.dataset.position) : under.includes(list) ? to : null;
      setMove({ from, to, offset: [x + scrollX - down.pageX, y + scrollY - down.pageY] });
    }
    function scrollAtEdge() {
      if (signal.aborted) return;
      const direction = Number(pointer.clientY > innerHeight - EDGE_PX) - Number(pointer.clientY < EDGE_PX);
      if (direction) scrollBy(0, direction * SCROLL_PX), follow();
      requestAnimationFrame(scrollAtEdge);
    }
    function end(isDrop) {
      own.listening.abort();
      setMove(null);
      if (isDrop && to && to !== from) own.onDrop(result, to);
    }
    addEventListener("pointermove", (event) => {
      if (!event.isPrimary) return;
      pointer = event;
      if (!own.dragged && Math.hypot(event.clientX - down.clientX, event.clientY - down.clientY) < START_PX) return;
      if (!own.dragged) requestAnimationFrame(scrollAtEdge);
      own.dragged = true;
      follow();
    }, { signal });
    addEventListener("pointerup", () => end(true), { signal });
    addEventListener("pointercancel", () => end(false), { signal });
    addEventListener("keydown", ({ key }) => key === "Escape" && end(false), { signal });
  }

  function onKeyDown(event, from) {
    const places = event.target.closest("ol");
    const columns = getComputedStyle(places).gridTemplateColumns.split(" ").length;
    const step = { ArrowLeft: -1, ArrowRight: 1, ArrowUp: -columns, ArrowDown: columns, Home: -size, End: size }[event.key];
    if (event.key === "Escape") setMove(null);
    if (!step) return;
    event.preventDefault();
    const to = Math.min(Math.max((move?.to ?? from) + step, 1), size);
    setMove({ from, to });
    places.children[to - 1].scrollIntoView({ block: "nearest" });
  }

  function onClick(event, result) {
    if (own.dragged && event.detail) return; // The end of a drag.
    setMove(null);
    if (move?.to) onDrop(result, move.to);
    else onPress(result);
  }

  return {
    move,
    product: (result) => ({ onPointerDown: (event) => onPointerDown(event, result) }),
    handle: (result) => ({
      onKeyDown: (event) => onKeyDown(event, result.position),
      onClick: (event) => onClick(event, result),
      onBlur: () => move?.offset || setMove(null),
      // Or Chromium takes a quick drag for a fling, and ignores the next tap.
      onTouchMove: (event) => event.cancelable && event.preventDefault(),
    }),
  };
}
