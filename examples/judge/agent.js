import { json } from "node:stream/consumers";
import { chat } from "./chat.js";

const { question } = await json(process.stdin);
console.log(await chat(process.env.REINS_MODEL, `${question} Answer in one sentence.`));
