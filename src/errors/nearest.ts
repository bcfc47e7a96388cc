/** The name that shares the largest part of its pairs of letters, which also finds one whose prefix was left out. */
export function nearest(typed: string, names: readonly string[]): string | undefined {
  const pairsOf = (text: string): Set<string> => {
    const padded = `.${text.toLowerCase()}.`;
    return new Set(Array.from({ length: padded.length - 1 }, (_, at) => padded.slice(at, at + 2)));
  };
  const wanted = pairsOf(typed);
  const likeness = (name: string): number => {
    const pairs = [...pairsOf(name)];
    return pairs.filter((pair) => wanted.has(pair)).length / (pairs.length + wanted.size);
  };
  return names.toSorted((a, b) => likeness(b) - likeness(a))[0];
}
