import { cleanText, decodeText } from '../../../shared/formats/clean.ts';

const eachLine = (change: (line: string) => string) => (text: string) =>
  text.replace(/\n$/, '').split('\n').map(change).join('\n').concat('\n');
const prefix = (start: string) => eachLine((line) => start + line);
const typedAt = (prompt: string) => (text: string) => `${prompt}run --it | tee out\n${text}\n${prompt}`;
const utf16 = (text: string) => Buffer.from(text, 'utf16le');
const crlf = eachLine((line) => `${line}\r`);

/** What saving, pasting and launchers do to a tool's output. */
export const MANGLINGS: Record<string, (text: string) => string | Uint8Array> = {
  CRLF: crlf,
  'lone CR': (text) => text.replaceAll('\n', '\r'),
  'UTF-8 BOM': (text) => `\ufeff${text}`,
  'UTF-16 LE': utf16,
  'UTF-16 LE with BOM': (text) => utf16(`\ufeff${crlf(text)}`),
  'UTF-16 BE': (text) => utf16(text).swap16(),
  'UTF-16 BE with BOM': (text) => utf16(`\ufeff${text}`).swap16(),
  colours: eachLine((line) => `\x1b[1;32m${line}\x1b[0m\x1b[K`),
  'bash prompt': typedAt('\x1b]0;me@gpu1: ~\x07(base) \x1b[32mme@gpu1\x1b[0m:~/work$ '),
  'root prompt': typedAt('[root@gpu1 ~]# '),
  'bare prompt': typedAt('$ '),
  'zsh prompt': typedAt('me@laptop logs % '),
  'PowerShell prompt': typedAt('PS C:\\Users\\me> '),
  'ISO stamps': prefix('2025-03-03T08:00:00+01:00 '),
  'stamps with a space': prefix('2025-03-03 08:00:00,123 '),
  'ts stamps': prefix('Mar 03 08:00:00 '),
  'epoch stamps': prefix('1740988800.123456 '),
  'bracketed stamps': prefix('[2025-03-03 08:00:00] '),
  'bracketed times': prefix('[08:00:00] '),
  'date stamps': prefix('[Mon Mar  3 08:00:00 2025] '),
  'kubectl stamps': prefix('[pod/burn-0/main] 2025-03-03T08:00:00.123456789Z '),
  'container log': prefix('2025-03-03T08:00:00.123456789Z stdout F '),
  'docker compose': prefix('burn-1  | '),
  'srun labels': prefix(' 0: '),
  'mpirun tags': prefix('[1,0]<stdout>:'),
  'mpirun 5 tags': prefix('[prterun-gpu1-77@1,0]<stdout>: '),
  'mpirun stamps': prefix('Mon Mar  3 08:00:00 2025<stdout>:'),
  'mpirun stamps and tags': prefix('Mon Mar  3 08:00:00 2025[1,0]<stdout>:'),
  pdsh: prefix('gpu-01.example: '),
  'Markdown fence': (text) => `\`\`\`console\n${text}\n\`\`\`\n`,
  'non-breaking spaces': (text) => text.replaceAll(' ', '\u00a0'),
  'tabs as spaces': (text) => text.replaceAll('\t', '    '),
  'several at once': (text) => utf16(crlf(typedAt('me@head:~$ ')(prefix('[08:00:00] gpu1: 0: ')(text)))),
};

export const read = (saved: string | Uint8Array): string => cleanText(decodeText(Buffer.from(saved)) ?? '');
