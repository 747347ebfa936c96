import { StringDecoder } from 'node:string_decoder';
import { groupsOf } from '../collections.ts';
import { MiB } from '../units.ts';
import { withoutPrefixes } from './line-prefixes.ts';
import { withoutPrompts } from './prompts.ts';

export const SAMPLE_BYTES = 4096;

/** The text of a file in UTF-8 or UTF-16, or null for a binary one. */
export function decodeText(bytes: Uint8Array): string | null {
  const encoding = encodingOf(bytes);
  // As a stream, an odd last byte of UTF-16 is left out, and does not become a character.
  const text = new TextDecoder(encoding).decode(bytes, { stream: encoding !== 'utf-8' });
  return isBinary(text) ? null : text;
}

/** Decoders need a byte order mark to know UTF-16, and detectors take UTF-8 with one bad byte for another encoding. */
function encodingOf(bytes: Uint8Array): 'utf-8' | 'utf-16le' | 'utf-16be' {
  if (bytes[0] === 0xff && bytes[1] === 0xfe) return 'utf-16le';
  if (bytes[0] === 0xfe && bytes[1] === 0xff) return 'utf-16be';
  // Tool output is nearly all ASCII, so in UTF-16 every other byte is zero.
  const sample = bytes.subarray(0, SAMPLE_BYTES);
  const mostlyZero = (parity: number) =>
    sample.filter((byte, at) => byte === 0 && at % 2 === parity).length > sample.length * 0.35;
  if (mostlyZero(0) === mostlyZero(1)) return 'utf-8';
  return mostlyZero(1) ? 'utf-16le' : 'utf-16be';
}

/** A few odd characters are allowed: a crash leaves a run of zeros in a log, and an editor a Latin-1 letter. */
function isBinary(text: string): boolean {
  const sample = text.slice(0, SAMPLE_BYTES);
  let odd = 0;
  for (const char of sample) {
    if (char === '\ufffd' || (char < ' ' && !'\x07\b\t\n\v\f\r\x1b'.includes(char))) odd++;
  }
  return odd > sample.length * 0.05;
}

const ESC = '\x1b';
const BELL = '\x07';
/** Colours and cursor moves, window titles, character sets and keypad modes. */
const TERMINAL_CODES = new RegExp(
  `${ESC}(?:\\[[0-?]{0,40}[ -/]{0,4}[@-~]|\\][^${BELL}${ESC}\\n]{0,400}(?:${BELL}|${ESC}\\\\)|[()][0-9A-B]|[=>78])`,
  'g',
);
/** Colours whose escape character a pager or rsyslog has spelt out. */
const SPELT_COLOURS = /(?:\^\[|#033|\u241b|\ufffd)\[[\d;]{0,20}[mK]/g;

/** Spares most text the passes below. */
const isPlain = (text: string) =>
  Buffer.byteLength(text) === text.length && ![ESC, '\0', '\r', '^[', '#033'].some((mark) => text.includes(mark));

/** Its lines, without what a terminal or an editor adds. */
export const plainLinesOf = (text: string): string[] =>
  !isPlain(text)
    ? text
        .replace(TERMINAL_CODES, '')
        .replace(SPELT_COLOURS, '')
        .replace(/[\0\u200b\u2060\ufeff]/g, '')
        .replace(/[\u00a0\u2000-\u200a\u202f]/g, ' ')
        .split(/\r{0,3}\n|\r/)
    : text.split('\n');

/** Longer than any document that a tool writes on one line. */
const MAX_LINE_LENGTH = 16 * MiB;

/** Gives the whole lines of each chunk in turn, and without one the last. Null if the file's start is binary. */
export function createLineDecoder(start: Uint8Array): ((chunk?: Uint8Array) => string[]) | null {
  if (decodeText(start.subarray(0, SAMPLE_BYTES)) === null) return null;
  const encoding = encodingOf(start);
  // It gives ASCII a byte a letter, which all that follows reads faster.
  const decoder = encoding === 'utf-8' ? new StringDecoder() : new TextDecoder(encoding);
  let open = '';
  return (chunk) => {
    if (!chunk) return plainLinesOf(open);
    const text = decoder instanceof StringDecoder ? decoder.write(chunk) : decoder.decode(chunk, { stream: true });
    // A progress bar ends its lines with a return alone. The last of a chunk may yet be followed by a line feed.
    const end = text.lastIndexOf('\n') + 1 || text.lastIndexOf('\r', text.length - 2) + 1;
    if (end === 0 && open.length < MAX_LINE_LENGTH) {
      open += text;
      return [];
    }
    const lines = plainLinesOf(open + text.slice(0, end));
    open = text.slice(end);
    return end === 0 ? lines : lines.slice(0, -1);
  };
}

/**
 * Takes away what saving, pasting and launchers add to a tool's output, and parts it by the host or task that printed it.
 * The parsers read the result, and never tell a tab from spaces. Prompt lines go, except that a command which starts
 * nccl-tests stays as `$ command`.
 */
export function cleanBySource(plainLines: readonly string[]): { source: string | null; text: string }[] {
  // Twice, since a prompt or a fence may be outside the prefixes or inside them.
  return groupsOf(withoutPrefixes(withoutPrompts(plainLines)), ({ source }) => source).map((own) => ({
    source: own[0].source,
    text: withoutPrompts(own.map(({ text }) => text)).join('\n'),
  }));
}

export const cleanText = (saved: string): string =>
  cleanBySource(plainLinesOf(saved))
    .map(({ text }) => text)
    .join('\n');
