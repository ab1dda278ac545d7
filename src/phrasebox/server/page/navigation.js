// The header's links between the pages of `phrasebox serve`. What a page shows is in its address, after the "#".

import { currentToken } from "./token.js";

export const addressed = () => Object.fromEntries(new URLSearchParams(location.hash.slice(1)));

// The other page takes the token out of its address at once.
export function goTo(page, fields = {}) {
  const token = currentToken();
  location.href = `${page}#${new URLSearchParams({ ...fields, ...(token && { token }) })}`;
}

for (const link of document.querySelectorAll("nav a[data-other-page]")) {
  link.onclick = (event) => {
    if (!currentToken()) return;
    event.preventDefault();
    goTo(link.pathname, Object.fromEntries(new URLSearchParams(link.hash.slice(1))));
  };
}
