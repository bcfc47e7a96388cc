import type { Image } from "./engine.js";

const PASSED =
  /^(PATH|LANG|LANGUAGE|LC_\w+|TZ|TERM|NO_COLOR|USER|LOGNAME|VIRTUAL_ENV|CONDA_PREFIX|PYENV_VERSION|PYTHONPATH|LD_LIBRARY_PATH)$/;
const IMAGE_PATH_DEFAULT = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin";

/** What a sandbox's programs inherit: an image's variables, or else a few of the host's. */
export function baseEnvironment(
  host: Readonly<Record<string, string | undefined>>,
  passed: readonly string[] = [],
  image?: Image,
): Record<string, string> {
  const kept = Object.entries(host).filter(
    ([name]) => passed.includes(name) || (!image && PASSED.test(name)),
  );
  return { ...(image && { PATH: IMAGE_PATH_DEFAULT, ...image.env }), ...Object.fromEntries(kept) } as Record<
    string,
    string
  >;
}
