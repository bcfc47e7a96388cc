// Posts a reward as Agent Lightning's agents do: 1 if stdin ends with the same number as the problem in $TEXT.
import { text } from "node:stream/consumers";

const numberOf = (solution) => Number(solution.split("####").at(-1).replaceAll(",", ""));
const value = Number(numberOf(await text(process.stdin)) === numberOf(JSON.parse(process.env.TEXT).answer));
const response = await fetch(process.env.AGL_EVENT_URL, {
  method: "POST",
  headers: { authorization: `Bearer ${process.env.AGL_KEY}`, "content-type": "application/json" },
  body: JSON.stringify({ event_type: "reward", data: { value } }),
});
if (!response.ok) throw new Error(`Posting the reward failed with ${response.status}`);
