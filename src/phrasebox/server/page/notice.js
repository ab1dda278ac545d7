// What went wrong, and what came of an action. Each page keeps a place for these, so they cover nothing.

import { byId, html } from "./elements.js";
import { onReconnect } from "./http.js";
import { sentence } from "./words.js";

const notices = new Map(); // By topic.

// A function that shows an error, with a button for `retry` if that is given. Called without one, it takes its own
// away, and leaves those of other topics.
export function reporter(place = "problem") {
  const topic = Symbol();
  return (error, retry) => {
    const before = notices.get(topic);
    if (error) notices.set(topic, { place, error, retry });
    else notices.delete(topic);
    if (before?.error.message !== error?.message) show(place);
  };
}

export const report = reporter();

function show(place) {
  const messages = new Set([...notices.values()].filter((one) => one.place === place).map(({ error }) => error.message));
  byId(place).replaceChildren(...[...messages].map((message) => row(place, message)));
}

// Several topics may have one cause, such as a lost server.
function row(place, message) {
  const its = () => [...notices].filter(([, { error }]) => error.message === message);
  const close = (andRetry) => {
    const closed = its();
    for (const [topic] of closed) notices.delete(topic);
    show(place);
    if (andRetry) for (const [, { retry }] of closed) retry?.();
  };
  const again = its().some(([, { retry }]) => retry) ? [html("button", { onclick: () => close(true) }, "Try again")] : [];
  const dismiss = html("button", { class: "close", "aria-label": "Dismiss", onclick: () => close(false) });
  return html("p", { class: "notice line" }, html("span", {}, sentence(message)), ...again, dismiss);
}

let height = 0;
new ResizeObserver(([{ target }]) => {
  if (target.clientHeight > height) target.scrollIntoView({ block: "nearest" });
  height = target.clientHeight;
}).observe(byId("notices"));

onReconnect(() => {
  const over = [...notices].filter(([, { error, retry }]) => error.isOffline && !retry);
  for (const [topic] of over) notices.delete(topic);
  if (over.length) show("problem");
});
