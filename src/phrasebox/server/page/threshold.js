// What a result says at a threshold. The page asks at threshold 0, so that its slider needs no request.

const HOLDS_FROM = 0.5;

export const fails = ({ score }) => typeof score === "number" && score < HOLDS_FROM;

// The result that the server would give.
export function atThreshold(result, threshold) {
  const phrases = result.phrases.map((phrase) => (phrase.presence >= threshold && !phrase.excluded ? phrase : { ...phrase, box: null, instances: [] }));
  const rescored = (link) => ("score" in link && !(phrases[link.subject].box && phrases[link.object].box) ? { ...link, score: null } : link);
  return { ...result, phrases, relations: result.relations.map(rescored) };
}
