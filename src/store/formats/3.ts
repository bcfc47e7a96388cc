import { SCORES } from "./3-scores.js";

export const FORMAT_3 = SCORES;
