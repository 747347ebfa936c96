import { withoutPrefixes } from './line-prefixes.ts';
import { withoutPrompts } from './prompts.ts';

const SAMPLE_BYTES = 4096;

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

/** Its lines, without what a terminal or an editor adds. */
export const plainLinesOf = (text: string): string[] =>
  text
    .replace(TERMINAL_CODES, '')
    .replace(SPELT_COLOURS, '')
    .replace(/[\0\u200b\u2060\ufeff]/g, '')
    .replace(/[\u00a0\u2000-\u200a\u202f]/g, ' ')
    .split(/\r{0,3}\n|\r/);

/**
 * Takes away what saving, pasting and launchers add to a tool's output. The parsers read the result, and
 * never tell a tab from spaces. Prompt lines go, except that a command which starts nccl-tests stays as `$ command`.
 */
export function cleanText(text: string): string {
  // Twice, since a prompt or a fence may be outside the prefixes or inside them.
  return withoutPrompts(withoutPrefixes(withoutPrompts(plainLinesOf(text)))).join('\n');
}
