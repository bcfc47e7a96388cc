import { Option } from "commander";
import { PERMISSION_MODES } from "../../schemas/session.js";

/** For a command that has someone to ask. */
export const permissionsOption = (): Option =>
  new Option("--permissions <mode>", "how to answer its requests").choices(PERMISSION_MODES).default("ask");
