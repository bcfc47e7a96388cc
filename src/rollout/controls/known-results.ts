import { RecentValues } from "../../store/recent-values.js";

const REMEMBERED_MAX = 10_000;

/** What controls have shown of a recipe's tasks, which holds for all their samples. */
export class KnownResults extends RecentValues<string, number> {
  constructor() {
    super(REMEMBERED_MAX);
  }
}
