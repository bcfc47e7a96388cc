// A file that is made to be shared must hold no key, although an agent may have printed its variables.

const SECRET_NAME = "(?:KEY|TOKEN|SECRET|PASSWORD|CREDENTIALS?)";
const SECRET_LENGTH_MIN = 8;
const REDACTED = "[redacted]";
const KNOWN_FORMS = [
  // A rollout's own, then the usual vendors'.
  String.raw`\breins-[\w-]{43}(?![\w-])`,
  String.raw`\b(?:sk-|gh[pousr]_|github_pat_|hf_|AIza|xox[abp]-|AKIA)(?=[\w-]{0,200}[A-Z\d])[\w-]{16,}`,
  String.raw`(?<=://)[^\s/@"]{1,200}:[^\s/@"]{1,200}(?=@)`,
  String.raw`(?<=[?&](?:api[-_]?key|key|token|sig)=)[\w%.~+/-]{8,}`,
  String.raw`(?<=(?:_${SECRET_NAME}["']?(?:=|: )["']?|Bearer ))(?=[\w+/=.-]{0,200}\d)[\w+/=.-]{12,}`,
];
const KNOWN = new RegExp(KNOWN_FORMS.join("|"), "g");

/** Blanks the secrets among these variables, the given keys, and whatever has the form of a key. */
export function redactor(
  variables: NodeJS.ProcessEnv,
  ...keys: (string | undefined)[]
): (text: string) => string {
  const isSecret = new RegExp(`(?:^|_)${SECRET_NAME}$`, "i");
  const secrets = [
    ...keys,
    ...Object.keys(variables).map((name) => isSecret.test(name) && variables[name]),
  ].filter((value): value is string => typeof value === "string" && value.length >= SECRET_LENGTH_MIN);
  return (text) =>
    secrets.reduce((rest, secret) => rest.replaceAll(secret, REDACTED), text).replace(KNOWN, REDACTED);
}
