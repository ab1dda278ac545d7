// Who has the keys: the photo while one is open, and otherwise the grid. Only Tab takes them to a control.

import { byId } from "../elements.js";
import { keepFocus } from "../focus.js";

const home = () => byId(byId("photo-view").hidden ? "scroller" : "stage");

// The address names a photo before that is shown.
export const addressedPhoto = () => (/^#\d+$/.test(location.hash) ? Number(location.hash.slice(1)) : null);

// Without a photo, the focus stays where it is. For one that is still to be shown, the grid holds it meanwhile.
export function focusPhoto() {
  if (addressedPhoto() !== null) home().focus();
}

keepFocus(home);
// After a click, Enter is to finish the photo and not to click again. This comes before the control's own handler,
// so that a dialog gives the focus back to the photo too.
document.addEventListener("click", ({ detail, target }) => detail && !target.closest("dialog, input, select, label") && focusPhoto(), { capture: true });
