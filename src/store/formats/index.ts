import type { Migration } from "../database.js";
import { FORMAT_1 } from "./1.js";
import { FORMAT_2 } from "./2.js";
import { FORMAT_3 } from "./3.js";

/** Each entry takes a state folder to the next format, in one transaction. A released entry is never edited. */
export const MIGRATIONS: readonly Migration[] = [FORMAT_1, FORMAT_2, FORMAT_3];
