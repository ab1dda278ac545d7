// Numbers and messages as people read them.

export const percent = (probability) => `${Math.round(100 * probability)}%`;
export const counted = (count, singular, plural = `${singular}s`) => `${count.toLocaleString("en")} ${count === 1 ? singular : plural}`;

// A phrase's key. A number before "cars" would be read as a count.
export const letterAt = (index) => (index < 26 ? "" : letterAt(Math.floor(index / 26) - 1)) + String.fromCharCode(65 + (index % 26));

// The names in a list with commas or lines, each once.
export function namesIn(text) {
  const names = text.split(/[,;\n]/).map((name) => name.trim());
  return names.filter((name, place) => name && names.findIndex((other) => other.toLowerCase() === name.toLowerCase()) === place);
}

// A message of the server's as a sentence. One that starts with a file's name keeps that name's letters.
export const sentence = (message) => message.replace(/^[a-z](?=[a-z']*:? )/, (letter) => letter.toUpperCase()).replace(/[^.?]$/, "$&.");

export function shortened(text, maxCharacters) {
  const characters = [...text];
  return characters.length > maxCharacters ? `${characters.slice(0, maxCharacters - 1).join("")}…` : text;
}
