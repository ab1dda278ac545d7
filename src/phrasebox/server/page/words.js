// Numbers and messages as people read them.

export const percent = (probability) => `${Math.round(100 * probability)}%`;
export const counted = (count, singular, plural = `${singular}s`) => `${count.toLocaleString("en")} ${count === 1 ? singular : plural}`;

// A message of the server's as a sentence. One that starts with a file's name keeps that name's letters.
export const sentence = (message) => message.replace(/^[a-z](?=[a-z']*:? )/, (letter) => letter.toUpperCase()).replace(/[^.?]$/, "$&.");

export function shortened(text, maxCharacters) {
  const characters = [...text];
  return characters.length > maxCharacters ? `${characters.slice(0, maxCharacters - 1).join("")}…` : text;
}
