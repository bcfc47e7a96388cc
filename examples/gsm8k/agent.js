// Solves one GSM8K problem with the official OpenAI client, and posts its reward as Agent Lightning's agents do.
// The client finds the recording proxy by itself, in OPENAI_BASE_URL and OPENAI_API_KEY.
import { readFileSync } from "node:fs";
import OpenAI from "openai";
import { answerIn } from "./answer.js";

const INSTRUCTIONS = 'Solve the problem step by step. End with "#### " and the number alone.';

const { question, answer } = JSON.parse(readFileSync(0, "utf8"));

// The proxy retries, and sets the model.
const completion = await new OpenAI({ maxRetries: 0 }).chat.completions.create({
  model: process.env.REINS_MODEL ?? "auto",
  messages: [
    { role: "system", content: INSTRUCTIONS },
    { role: "user", content: question },
  ],
});
const solution = completion.choices[0].message.content ?? "";
console.log(solution);

const response = await fetch(process.env.AGL_EVENT_URL, {
  method: "POST",
  headers: { authorization: `Bearer ${process.env.AGL_KEY}`, "content-type": "application/json" },
  body: JSON.stringify({
    event_type: "reward",
    data: { value: Number(answerIn(solution) === answerIn(answer)) },
  }),
});
if (!response.ok) throw new Error(`Posting the reward failed with ${response.status}`);
