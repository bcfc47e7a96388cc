import { existsSync } from "node:fs";
import type { LogName } from "../schemas/logs.js";
import type { ControllerReport } from "../scoring/evidence.js";
import { logPath, logSize } from "../store/logs.js";

/** A row then names the gateway's copy of each log that it has, and not the controller's. */
export function withLogsHere(stateFolder: string, id: string, report: ControllerReport): ControllerReport {
  const here = <Path>(name: LogName, reported: Path): Path | string =>
    reported && logSize(stateFolder, id, name) !== undefined ? logPath(stateFolder, id, name) : reported;
  const { transcript_file, diff_file, files_dir } = report.details;
  const files = logPath(stateFolder, id, "files");
  return {
    ...report,
    stdout_file: here("stdout", report.stdout_file),
    stderr_file: here("stderr", report.stderr_file),
    details: {
      ...report.details,
      transcript_file: here("transcript", transcript_file),
      diff_file: here("diff", diff_file),
      files_dir: files_dir && existsSync(files) ? files : files_dir,
    },
  };
}
