export const JSON_DEPTH_MAX = 200;
/** Two bytes of text can stand for fifty in memory, so a limit on size alone is not enough. */
export const JSON_VALUES_MAX = 20_000_000;
export const JSON_WIDTH_MAX = 2_000_000;

export class JsonError extends Error {
  override readonly name = "JsonError";

  /** `reason` is a clause, such as "it ends inside a string". `offset` counts UTF-16 units. */
  constructor(
    readonly reason: string,
    readonly offset: number,
  ) {
    super(`not valid JSON (${reason})`);
  }
}

export interface JsonLimits {
  depthMax: number;
  /** Of one array or object. */
  widthMax: number;
  valuesMax: number;
}

export const UNLIMITED: JsonLimits = { depthMax: Infinity, widthMax: Infinity, valuesMax: Infinity };

/**
 * What is scanned. Most of a model call is long text, and long lists of token ids and log probabilities, so a source
 * passes over a run of those in its own quick way. It may stop early, and the scanner checks the rest.
 */
export interface JsonSource {
  readonly length: number;
  /** -1 past the end. */
  codeAt(at: number): number;
  slice(start: number, end: number): string;
  /** Inside a string: where a run of valid text ends. */
  textRun(from: number): number;
  /** At an item of a list: a run of valid items, each with its comma. A record is a flat object, or one with lists. */
  itemRun(from: number, withRecords: boolean): Run;
}

export interface Run {
  end: number;
  items: number;
}

/** What was found in an earlier document, of which this one repeats some bytes. */
export interface ScanMemory {
  /** The document, up to the next place where a repeat starts or ends. */
  upToEdge(at: number): JsonSource;
  ofList(depth: number): ListMemory | undefined;
}

/** Is told where each item of one list starts, and its number. It answers with a run that was checked before. */
export type ListMemory = (at: number, item: number) => Run | undefined;

/** Where a document's long values end, so that looking inside a part need not check them again. */
export interface Landmarks {
  ends: Map<number, number>;
  /** Of the scanned text, in that document. */
  offset: number;
}

/** Receives each direct child of the scanned value. `key` is still quoted, and empty in an array. */
export type ChildVisitor = (key: string, start: number, end: number) => void;

const TAB = 0x09;
const LINE_FEED = 0x0a;
const RETURN = 0x0d;
const SPACE = 0x20;
const QUOTE = 0x22;
const PLUS = 0x2b;
const COMMA = 0x2c;
const MINUS = 0x2d;
const DOT = 0x2e;
const ZERO = 0x30;
const NINE = 0x39;
const COLON = 0x3a;
const UPPER_E = 0x45;
const OPEN_ARRAY = 0x5b;
const BACKSLASH = 0x5c;
const CLOSE_ARRAY = 0x5d;
const LOWER_E = 0x65;
const LOWER_U = 0x75;
const OPEN_OBJECT = 0x7b;
const CLOSE_OBJECT = 0x7d;

const codesOf = (characters: string): boolean[] =>
  Array.from({ length: 128 }, (_, code) => characters.includes(String.fromCharCode(code)));

const IS_ESCAPED = codesOf('"\\/bfnrt');
const IS_HEX = codesOf("0123456789abcdefABCDEF");
/** These show whether a list is one of short items. */
const ITEMS_BEFORE_RUNS = 4;
/** How far a record nests: an object, and a list in it. */
const RECORD_DEPTH = 2;
const LANDMARK_LENGTH_MIN = 128;
/** The first so many may be shorter, which spares most documents a second look at their tool calls. */
const SHORT_LANDMARKS = { countMax: 4096, lengthMin: 40 };
/** Nothing reaches deeper than this, and it bounds the number of landmarks by the length of the text. */
const LANDMARK_DEPTH_MAX = 7;
const LONG_STRING = 24;
const WORDS = ["null", "true", "false"];
const NON_FINITE_WORDS = ["NaN", "Infinity", "-Infinity"];

/** Checks JSON in one pass without building values. Python's `NaN` and `Infinity` count as numbers. */
export class JsonScanner {
  /** Start and end of each `NaN` and `Infinity` passed so far. */
  readonly nonFinite: [start: number, end: number][] = [];
  /** Passed so far, inside arrays and objects. */
  values = 0;

  constructor(
    private readonly source: JsonSource,
    private readonly limits: JsonLimits,
    private readonly landmarks: Landmarks = { ends: new Map(), offset: 0 },
    private readonly repeats?: ScanMemory,
  ) {}

  /** Checks that the text is exactly one value. */
  document(visit?: ChildVisitor): void {
    const end = this.skipSpace(this.value(this.skipSpace(0), 0, visit));
    if (end < this.source.length) throw this.unexpected(end, "the end");
  }

  /** Where each item of a list starts and ends, as far as that is asked for. The list must be valid. */
  *items(): Generator<[start: number, end: number]> {
    for (let at = this.skipSpace(1); at < this.source.length - 1; ) {
      const end = this.value(at, 1);
      yield [at, end];
      at = this.skipSpace(this.skipSpace(end) + 1);
    }
  }

  private value(at: number, depth: number, visit?: ChildVisitor): number {
    const code = this.source.codeAt(at);
    if (code === QUOTE || code === OPEN_OBJECT || code === OPEN_ARRAY) {
      const { ends, offset } = this.landmarks;
      const knownEnd = offset > 0 && !visit ? ends.get(offset + at) : undefined;
      if (knownEnd !== undefined) return knownEnd - offset;
      const close = code === OPEN_ARRAY ? CLOSE_ARRAY : CLOSE_OBJECT;
      const end = code === QUOTE ? this.string(at) : this.container(at, close, depth + 1, visit);
      const lengthMin =
        ends.size < SHORT_LANDMARKS.countMax ? SHORT_LANDMARKS.lengthMin : LANDMARK_LENGTH_MIN;
      if (end - at >= lengthMin && depth <= LANDMARK_DEPTH_MAX) ends.set(offset + at, offset + end);
      return end;
    }
    const digitAt = code === MINUS ? at + 1 : at;
    return isDigit(this.source.codeAt(digitAt)) ? this.number(digitAt) : this.word(at);
  }

  private container(open: number, close: number, depth: number, visit?: ChildVisitor): number {
    const { depthMax, widthMax, valuesMax } = this.limits;
    if (depth > depthMax) throw new JsonError(`it nests deeper than ${depthMax} levels`, open);
    const { source } = this;
    let at = this.skipSpace(open + 1);
    if (source.codeAt(at) === close) return at + 1;
    const mayRun = close === CLOSE_ARRAY && !visit;
    const memory = mayRun ? this.repeats?.ofList(depth) : undefined;
    for (let width = 1, triedTo = 0; ; width++) {
      let run = memory?.(at, width);
      // A run leaves no landmarks, so it is only for short items.
      if (
        mayRun &&
        !run &&
        at > triedTo &&
        width >= ITEMS_BEFORE_RUNS &&
        at - open < width * LANDMARK_LENGTH_MIN
      ) {
        const part = this.repeats?.upToEdge(at) ?? source;
        // What is inside a record goes uncounted, so records are passed over only where no limit is in reach.
        run = part.itemRun(at, source.length < valuesMax && depth + RECORD_DEPTH <= depthMax);
        triedTo = part.length;
      }
      if (run) {
        width += run.items - 1;
        this.values += run.items;
        at = this.skipSpace(run.end);
        continue;
      }
      if (width > widthMax) throw new JsonError(`an array or object has more than ${widthMax} items`, at);
      if (++this.values > valuesMax) throw new JsonError(`it holds more than ${valuesMax} values`, at);
      const keyStart = at;
      let keyEnd = at;
      if (close === CLOSE_OBJECT) {
        if (source.codeAt(at) !== QUOTE) throw this.unexpected(at, "a name in double quotes");
        keyEnd = this.string(at);
        at = this.skipSpace(keyEnd);
        if (source.codeAt(at) !== COLON) throw this.unexpected(at, "a colon");
        at = this.skipSpace(at + 1);
      }
      const end = this.value(at, depth);
      visit?.(source.slice(keyStart, keyEnd), at, end);
      at = this.skipSpace(end);
      const next = source.codeAt(at);
      if (next === close) return at + 1;
      if (next !== COMMA) throw this.unexpected(at, `a comma or ${String.fromCharCode(close)}`);
      at = this.skipSpace(at + 1);
    }
  }

  private string(open: number): number {
    const { source } = this;
    for (let at = open + 1; ; at++) {
      if (at - open > LONG_STRING) at = source.textRun(at);
      const code = source.codeAt(at);
      if (code === QUOTE) return at + 1;
      if (code === BACKSLASH) at = this.escapeEnd(at) - 1;
      else if (code < 0) throw new JsonError("it ends inside a string", source.length);
      else if (code < SPACE) throw new JsonError("a string holds a line break or control character", at);
    }
  }

  private escapeEnd(backslash: number): number {
    const { source } = this;
    const code = source.codeAt(backslash + 1);
    let at = backslash + 2;
    if (IS_ESCAPED[code]) return at;
    while (code === LOWER_U && IS_HEX[source.codeAt(at)]) if (++at === backslash + 6) return at;
    throw new JsonError("a string holds an unknown \\ escape", backslash);
  }

  private number(digitAt: number): number {
    const { source } = this;
    let at = source.codeAt(digitAt) === ZERO ? digitAt + 1 : this.digits(digitAt);
    if (source.codeAt(at) === DOT) at = this.digits(at + 1);
    const exponent = source.codeAt(at);
    if (exponent !== LOWER_E && exponent !== UPPER_E) return at;
    const sign = source.codeAt(at + 1);
    return this.digits(sign === PLUS || sign === MINUS ? at + 2 : at + 1);
  }

  private digits(start: number): number {
    let at = start;
    while (isDigit(this.source.codeAt(at))) at++;
    if (at === start) throw this.unexpected(at, "a digit");
    return at;
  }

  private word(at: number): number {
    for (const word of WORDS) if (this.holds(word, at)) return at + word.length;
    const word = NON_FINITE_WORDS.find((candidate) => this.holds(candidate, at));
    if (word === undefined) throw this.unexpected(at, "a value");
    this.nonFinite.push([at, at + word.length]);
    return at + word.length;
  }

  private holds(word: string, at: number): boolean {
    for (let index = 0; index < word.length; index++)
      if (this.source.codeAt(at + index) !== word.charCodeAt(index)) return false;
    return true;
  }

  private skipSpace(start: number): number {
    for (let at = start; ; at++) {
      const code = this.source.codeAt(at);
      if (code > SPACE || (code !== SPACE && code !== LINE_FEED && code !== RETURN && code !== TAB))
        return at;
    }
  }

  private unexpected(at: number, expected: string): JsonError {
    const found = this.source.slice(at, at + 4).codePointAt(0);
    if (found === undefined) return new JsonError(`it ends where ${expected} should be`, at);
    const shown = JSON.stringify(String.fromCodePoint(found));
    return new JsonError(`it has ${shown} at character ${at + 1}, where ${expected} should be`, at);
  }
}

const isDigit = (code: number): boolean => code >= ZERO && code <= NINE;
