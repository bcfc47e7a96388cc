import { CALLS } from "./2-calls.js";

export const FORMAT_2 = [CALLS].join("");
