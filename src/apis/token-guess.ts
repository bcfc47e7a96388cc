const BYTES_A_TOKEN = 4;
/** About the most that the large vendors count for one picture, which they scale down first. */
const TOKENS_A_PICTURE = 1600;
/** A string that is all base64, as a data URL or as Anthropic's and Gemini's `data`. */
const PICTURE = /"data:image\\?\/[^"]*"|"data":\s*"[\w+/=\\-]{1000}[^"]*"/g;

/** For a request or an answer, as JSON, whose tokens no server has counted. */
export function guessTokensIn(json: string): number {
  let tokens = json.length / BYTES_A_TOKEN;
  for (const [picture] of json.matchAll(PICTURE)) tokens += TOKENS_A_PICTURE - picture.length / BYTES_A_TOKEN;
  return Math.ceil(tokens);
}
