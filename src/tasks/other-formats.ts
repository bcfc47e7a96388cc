// biome-ignore-all lint/suspicious/noControlCharactersInRegex: they are the formats' own
// Files that users have their tasks in, and that are not text. Each is told by its first bytes.

const FROM_SPREADSHEET = 'Save the sheet with the tasks as "CSV UTF-8", which keeps each cell as it is shown';

const FORMATS: [start: RegExp, problem: string][] = [
  [
    /^PK\u0003\u0004.*(\[Content_Types\]\.xml|_rels\/|docProps\/|xl\/)/s,
    `is an Excel workbook. ${FROM_SPREADSHEET}`,
  ],
  [/^PK\u0003\u0004.*(opendocument\.spreadsheet|Index\/)/s, `is a spreadsheet. ${FROM_SPREADSHEET}`],
  [/^\xd0\xcf\u0011\xe0/, `is an old or encrypted Excel workbook. ${FROM_SPREADSHEET}`],
  [/^PK\u0003\u0004/, "is a zip archive. Unpack it, and name the file with the tasks"],
  [
    /^(\x28\xb5\x2f\xfd|BZh\d1AY&SY|\xfd7zXZ)/,
    "is compressed, but not with gzip. Unpack it, or pipe it to `reins run -`",
  ],
  [/^.{257}ustar *\0/s, "is a tar archive. Unpack it, and name the file with the tasks"],
  [/^(ARROW1\0|\xff{4})/, "is an Arrow file. Save it as Parquet"],
  [/^SQLite format 3\0/, "is a SQLite database. Export the table with the tasks as CSV or JSON Lines"],
];

export const HEAD_BYTES = 512;

/** The rest of a sentence that begins with the file's name. */
export function otherFormatIn(head: Buffer): string | undefined {
  const text = head.toString("latin1", 0, HEAD_BYTES);
  return FORMATS.find(([start]) => start.test(text))?.[1];
}
