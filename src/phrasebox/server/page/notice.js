// The last thing that went wrong. It floats over the page, so it is in view wherever that is scrolled to.

import { byId, html } from "./elements.js";
import { sentence } from "./words.js";

// Without an error, it goes away.
export function report(error) {
  const close = html("button", { class: "close", "aria-label": "Dismiss", onclick: () => report() });
  byId("problem").replaceChildren(...(error ? [html("span", {}, sentence(error.message)), close] : []));
}
