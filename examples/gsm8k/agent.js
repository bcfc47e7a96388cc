// Solves one GSM8K problem with the official OpenAI client, and prints its solution.
// The client finds the recording proxy by itself, in OPENAI_BASE_URL and OPENAI_API_KEY.
import { readFileSync } from "node:fs";
import OpenAI from "openai";

const INSTRUCTIONS = 'Solve the problem step by step. End with "#### " and the number alone.';

const { question } = JSON.parse(readFileSync(0, "utf8"));

// The proxy retries, and sets the model.
const completion = await new OpenAI({ maxRetries: 0 }).chat.completions.create({
  model: process.env.REINS_MODEL ?? "auto",
  messages: [
    { role: "system", content: INSTRUCTIONS },
    { role: "user", content: question },
  ],
});
console.log(completion.choices[0].message.content ?? "");
