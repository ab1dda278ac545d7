// The focus always has an owner. A control that is hidden, disabled or removed would leave it with nobody.

export function keepFocus(fallback) {
  let last = null;
  document.addEventListener("focusin", ({ target }) => (last = target));
  new MutationObserver(() => {
    const isLost = last && (last.disabled || !last.getClientRects().length);
    if (isLost && [last, document.body].includes(document.activeElement)) fallback().focus({ preventScroll: true });
  }).observe(document.body, { subtree: true, childList: true, attributeFilter: ["hidden", "disabled", "open"] });
}
