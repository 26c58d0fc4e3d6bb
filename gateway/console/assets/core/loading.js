// The one way to load and to act. `Loaded` and `Failure`, in components/states.js, show the outcome.

import { createContext, useContext, useEffect, useLayoutEffect, useRef, useState } from "./html.js";

export const ConsoleContext = createContext();

/**
 * Gives `tenant` (see overview.py), `editor`, `pages`, `check()`, which reads the policy's state
 * again, and `refresh()`, which also loads everything on the page again.
 */
export const useConsole = () => useContext(ConsoleContext);

/**
 * Runs `load(signal)` now, and again when `dependencies`, the policy or what is published change,
 * or on a refresh. So it must never spend money or write. Only the latest run counts. Gives {data, error, busy}.
 */
export function useLoad(load, dependencies = []) {
  const { tenant, refreshes } = useConsole();
  const [state, setState] = useState({ busy: true });
  useLayoutEffect(() => {
    const controller = new AbortController();
    const settle = (outcome) => controller.signal.aborted || setState(outcome);
    setState(({ data }) => ({ data, busy: true }));
    (async () => load(controller.signal))().then((data) => settle({ data }), (error) => settle({ error }));
    return () => controller.abort();
  }, [tenant.version, tenant.published, refreshes, ...dependencies]);
  return state;
}

/** For what happens only on a press, such as saving. Gives {run, error, busy}. One runs at a time. */
export function useAction(act) {
  const [state, setState] = useState({});
  const running = useRef(false);
  async function run(...given) {
    if (running.current) return;
    running.current = true;
    setState({ busy: true });
    try {
      await act(...given);
      setState({});
    } catch (error) {
      setState({ error });
    }
    running.current = false;
  }
  return { ...state, run };
}

/** A ref for an element, and its width and height, which are 0 until it is laid out. */
export function useSize() {
  const ref = useRef();
  const [size, setSize] = useState([0, 0]);
  useEffect(() => {
    const observer = new ResizeObserver(([{ target }]) =>
      requestAnimationFrame(() => setSize([target.clientWidth, target.clientHeight])));
    if (ref.current) observer.observe(ref.current);
    return () => observer.disconnect();
  }, []);
  return [ref, ...size];
}
