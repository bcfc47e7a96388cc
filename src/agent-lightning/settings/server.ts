import * as z from "zod";
import { lenient, lenientBoolean } from "../../schemas/fields.js";

const temperature = lenient(z.number().min(0));

export const SETTINGS = {
  host: {
    flag: "--host <address>",
    help: "where to listen: by default loopback, or every interface if there is a key",
    schema: z.string().min(1).optional(),
  },
  port: {
    flag: "--port <port>",
    help: "0 takes any free one",
    schema: lenient(z.int().min(0).max(65_535)).default(8080),
  },
  key: {
    flag: "--key <key>",
    help: "the master key; empty for none",
    schema: z.string().default(""),
    env: "REINS_KEY",
  },
  "default_proxy.model_name": {
    flag: "--model <name>",
    help: "the registered model that answers agents",
    schema: z.string().min(1).default("Qwen/Qwen2.5-7B-Instruct"),
  },
  "default_proxy.include_log_probs": {
    flag: "--include-log-probs <boolean>",
    help: "ask for log probabilities when training",
    schema: lenientBoolean.default(true),
  },
  "default_proxy.include_routed_experts": {
    flag: "--include-routed-experts <boolean>",
    help: "ask which experts each token was routed to when training",
    schema: lenientBoolean.default(false),
  },
  "default_proxy.train.temperature": {
    flag: "--train-temperature <number>",
    help: "for training rollouts",
    schema: temperature.default(1),
  },
  "default_proxy.val.temperature": {
    flag: "--val-temperature <number>",
    help: "for validation rollouts",
    schema: temperature.default(0.7),
  },
};
