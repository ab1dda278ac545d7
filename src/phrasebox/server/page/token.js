// The server's token, and the form that asks for it. The token is kept in memory alone.

import { byId, html } from "./elements.js";

// The command may print an address with the token after its "#", a part that browsers do not send.
const fields = new URLSearchParams(location.hash.slice(1));
let token = fields.get("token") ?? "";
fields.delete("token");
if (token) history.replaceState(null, "", `${location.pathname}${fields.size ? `#${fields}` : ""}`);
let typedInto = null;
document.addEventListener("input", ({ target, inputType }) => inputType && (typedInto = target));
let asking = null;

export const currentToken = () => token;

// Settles once there is another token than the refused one. All calls that were refused wait for the same form.
export async function askForToken(refused) {
  if (refused === token) await (asking ??= showForm(refused ? "Wrong token. Try again." : ""));
}

function showForm(complaint) {
  const field = html("input", { id: "token", type: "password", autocomplete: "off", required: "" });
  const message = html("p", { role: "alert", class: "bad" }, complaint);
  const row = html("div", { class: "row" }, html("label", { for: "token" }, "Token"), field, html("button", {}, "Use it"));
  const form = html("form", { id: "sign-in", class: "notice" }, html("p", {}, "This server needs the token that it was started with."), row, message);
  byId("notices").append(form);
  const owner = document.activeElement;
  if (owner !== typedInto) field.focus(); // The rest of a caption must not go into the token.
  return new Promise((resolve) => {
    form.onsubmit = (event) => {
      event.preventDefault();
      const given = field.value.trim();
      field.value = "";
      if (!/^[!-~]+$/.test(given)) {
        message.textContent = "Wrong token: a token has only ASCII characters, and no spaces. Try again.";
        return field.focus();
      }
      [token, asking] = [given, null];
      form.remove();
      if (owner !== document.body) owner.focus();
      resolve();
    };
  });
}
