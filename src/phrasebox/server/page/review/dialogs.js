// What the dialogs with a form share.

import { sentence } from "../words.js";

// Runs `action`, and closes the dialog if it works. A refusal is shown in the dialog, which keeps what was typed.
export async function attempt(dialog, action) {
  const buttons = dialog.querySelectorAll("button:not([data-close])");
  for (const button of buttons) button.disabled = true;
  try {
    await action();
    dialog.close();
  } catch (refusal) {
    dialog.querySelector("[role=alert]").textContent = sentence(refusal.message);
  }
  for (const button of buttons) button.disabled = false;
}

// Settles when the dialog closes. `submit` gets the form's fields.
export function ask(dialog, submit) {
  const form = dialog.querySelector("form");
  dialog.querySelector("[role=alert]").textContent = "";
  dialog.querySelector("[data-close]").onclick = () => dialog.close();
  form.onsubmit = (event) => {
    event.preventDefault();
    attempt(dialog, () => submit(form.elements));
  };
  dialog.showModal();
  return new Promise((resolve) => dialog.addEventListener("close", resolve, { once: true }));
}
