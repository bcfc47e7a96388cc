/** JSON for people: what Python writes as `Caf\u00e9` reads `Café`. The value is the same. */
export const withPlainLetters = (json: string): string =>
  json.replace(/\\\\|(?:\\u[\da-f]{4})+/gi, (escapes) => {
    const text = escapes === "\\\\" ? "" : JSON.parse(`"${escapes}"`);
    return /^[^\p{C}\p{ASCII}]+$/u.test(text) ? text : escapes;
  });
