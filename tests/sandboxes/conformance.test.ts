import { describe } from "vitest";
import { ENGINES } from "../support/sandbox.js";
import { conforms } from "./conforming.js";

describe.runIf(process.platform === "linux")("on the host", () => conforms(undefined));
describe.each(ENGINES)("on %s", (engine) => conforms({ engine }));
