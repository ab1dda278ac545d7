// What the caption's field asks: its text, and the words that are selected in it. Spans count code points.

export function questionIn({ value, selectionStart, selectionEnd }) {
  const selected = value.slice(selectionStart, selectionEnd);
  if (!/[\p{L}\p{N}]/u.test(selected) || selected.trim() === value.trim()) return { caption: value };
  const start = [...value.slice(0, selectionEnd - selected.trimStart().length)].length;
  return { caption: value, selection: [start, start + [...selected.trim()].length] };
}

// A selection that reaches into several of the caption's phrases asks for each. Any other is a phrase by itself.
export function spansOf(selection, phrases) {
  const reached = phrases.map(({ span }) => span).filter(([start, end]) => start < selection[1] && end > selection[0]);
  return reached.length > 1 ? reached : [selection];
}
