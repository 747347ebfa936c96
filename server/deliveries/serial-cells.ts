// Serial numbers, and the columns that hold them, as vendors write them and spreadsheets save them.

import type { ListedSerial } from '../../shared/delivery.ts';
import { oneLine } from '../../shared/text.ts';

type Kind = ListedSerial['kind'];

const SERIAL_WORDS = /\b(serials?|serien ?(nummer|nr)n?|s n|sn|sns|guids?|service tag)\b|序列号/;
const UNREAD_PARTS =
  /board|tray|switch|power|connect ?x|\b(nic|hca|adapter|psu|cpu|bmc|ssd|nvme|disk|drive|dimm|memory|ram|fan|cable|optic|transceiver)s?\b/;
const NO_SERIAL = /^(n\/?a|nan|none|null|nil|unknown|tb[acd]|[-–—?/]+)$/i;
const MIN_SERIAL_LENGTH = 4;

/** A heading as lower-case words: "GPU0_SerialNo." gives "gpu 0 serial no". */
export const wordsOf = (heading: string): string =>
  heading
    .normalize('NFKC')
    .replace(/(\p{Ll})(\p{Lu})/gu, '$1 $2')
    .toLowerCase()
    .replace(/\d+|serial(?=n)|(?<=gpu|node|host)(?=s[ne]|name)/g, (found) =>
      /\d/.test(found) ? ` ${found} ` : `${found} `,
    )
    .replace(/[^\p{L}\d]+/gu, ' ')
    .trim();

export const holdsSerials = (words: string): boolean =>
  SERIAL_WORDS.test(words) || /^gpu \d+$|^gpus? (\d+ )?uuids?( \d+)?$/.test(words);

/** Which part the words name: `any` if none, as a model's name does, and null for one whose serial no probe reads, such as a power supply. */
export function kindNamedBy(words: string): Kind | null {
  if (/\bguids?\b/.test(words)) return 'adapter';
  if (UNREAD_PARTS.test(words)) return null;
  if (/\b(system|chassis|server|node|host|machine|product|service tag)\b|整机|服务器/.test(words)) return 'system';
  if (/\bgpus?\b|^gpu/.test(words)) return 'gpu';
  return 'any';
}

/** The serials in one cell. `refuse` is given what a spreadsheet has destroyed. */
export function serialsIn(cell: string, refuse: (why: string) => Error): string[] {
  const text = cell.normalize('NFKC').trim();
  if (text === '' || NO_SERIAL.test(text)) return [];
  // A long number, to which a spreadsheet has added separators or decimals.
  const [, digits] = /^(\d{1,3}(?:[ ,.'’]\d{3}){2,}|\d{4,})(?:[.,]0{1,2})?$/.exec(text) ?? [];
  if (digits) return [digits.replace(/\D/g, '')];
  // Scientific notation has lost nothing only if every digit is still there.
  const [, first = '', rest = '', exponent] = /^(\d)[.,](\d+)E\+(\d+)$/i.exec(text) ?? [];
  if (rest.length === Number(exponent)) return [first + rest];
  if (/^#|\d[.,]\d+E\+?\d{1,2}\b|\dE\+\d/i.test(text))
    throw refuse(
      `the spreadsheet has turned a serial into "${oneLine(text, 40)}"; format the column as text, and enter it again`,
    );
  const serials = text.split(/[\s,;|]+/).filter(Boolean);
  const odd = serials.find(
    (serial) =>
      serial.length < MIN_SERIAL_LENGTH ||
      (serials.length > 1 && !/\d/.test(serial)) ||
      !/^[\w:./-]{1,80}$/.test(serial),
  );
  if (odd !== undefined) throw refuse(`"${oneLine(text, 40)}" is not a serial number`);
  return serials;
}

/** What two spellings of one serial share. Spreadsheets drop leading zeros, and tools write GUIDs in several ways. */
export const serialKey = (serial: string): string =>
  serial
    .toUpperCase()
    .replace(/^0X/, '')
    .replace(/[^A-Z0-9]/g, '')
    .replace(/^0+(?=.)/, '');
