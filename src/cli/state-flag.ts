import { Option } from "commander";

export const stateOption = (): Option =>
  new Option("--state <folder>", "where rollouts, results and logs are kept")
    .env("REINS_STATE")
    .default(".reins");
