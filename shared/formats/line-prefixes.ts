import { groupBy } from '../collections.ts';
import { hasKernelMessages } from './kernel-records.ts';

interface Line {
  text: string;
  /** The rank, pod or host that printed it. */
  source: string | null;
}

const TIME = String.raw`\d\d:\d\d:\d\d(?:[.,]\d{1,9})?`;
const ISO = String.raw`\d{4}[-/]\d\d[-/]\d\d[T _]${TIME}(?:Z| ?[-+]\d\d:?\d\d| UTC)?`;
const SYSLOG = String.raw`[A-Z][a-z]{2} {1,2}\d{1,2} ${TIME}`;
const CTIME = String.raw`[A-Z][a-z]{2} ${SYSLOG}(?: [A-Z]{2,5})? \d{4}`;
const EPOCH = String.raw`[12]\d{9}\.\d{1,9}`;
const STAMP = `(?:${ISO}|${CTIME}|${SYSLOG}|${TIME}|${EPOCH})`;

/** With the stream and flag of a container runtime's log file, or the host and unit of the journal. */
const TIMESTAMP = new RegExp(
  String.raw`^(?:\[(?:${STAMP}|[12]\d{9})\]:?(?:[ \t]|$)?|${STAMP}(?: std(?:out|err) [FP]| [\w.-]{1,64} [\w.-]{1,64}\[\d{1,8}\]:|:| \|)?(?:[ \t]|$))`,
);
/** Stamps that belong to the message: NCCL's on a warning, and dmesg's or syslog's. */
const NCCL_STAMP = new RegExp(String.raw`^\[${ISO}\] [\w.-]{1,100}:\d+:\d+ \[\d+\] \S{1,100} NCCL WARN`);
const KERNEL_STAMP = new RegExp(
  String.raw`^(?:\[${CTIME}\]|\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d,\d{6}[-+]|${STAMP} [\w.-]{1,64} [\w.-]{1,64}(?:\[\d{1,8}\])?:)`,
);

/** Open MPI tags every chunk that it forwards, so a tag can also land inside a line. Version 5 adds a space. */
const MPI_TAG = new RegExp(
  String.raw`(?:\[${STAMP}\] ?|${CTIME})?(?:\[(?:\d{1,10},(\d{1,7})|[\w.@-]{1,100},(\d{1,7}))\])?(?:\[[\w.-]{1,100}:\d{1,8}\])?<std(?:out|err|diag)>:`,
  'g',
);
/** srun --label, kubectl logs --prefix, torchrun and docker compose. */
const LABEL =
  /^(?: {0,6}(\d{1,6}):(?: |$)|\[(pod\/[\w./-]{1,200})\](?: |$)|\[((?:rank|default)\d{1,6})\]: ?|([\w.-]{1,80}[-_]\d{1,4}) {1,40}\|(?: |$))/;
/** pdsh and clush. The exceptions are how the tools' own lines begin. */
const HOST =
  /^(?!(?:NVRM|NVML|kernel|mce|audit|srun|slurmstepd|ibwarn|ibpanic|nvidia-nvswitch\d+):)([A-Za-z0-9][\w.-]{0,99}):(?: (?!Test (?:NCCL|CUDA|timeout))|$)/;

const MAX_LAYERS = 4;

/** Drops the timestamps and the rank and host labels at the start of lines, in whatever order they were added. */
export function withoutPrefixes(texts: readonly string[]): string[] {
  const kernel = texts.some(hasKernelMessages);
  let lines = texts.map((text) => peel({ text, source: null }, kernel));
  const byHost = hasHostLabels(lines);
  if (byHost) {
    lines = lines.map((line) => {
      const [label, host] = HOST.exec(line.text) ?? [];
      return label && host ? peel({ text: line.text.slice(label.length), source: host }, kernel) : line;
    });
  }
  // The ranks of one NCCL job write one log between them, and its order matters.
  const oneJob = !byHost && lines.some(({ text }) => text.includes('NCCL ') || text.includes('# nThread'));
  return (oneJob ? lines : untangle(lines)).map((line) => line.text);
}

function peel(line: Line, kernel: boolean): Line {
  let { text, source } = line;
  if (text.includes('<std')) {
    text = text.replace(MPI_TAG, (_tag, rank?: string, namedRank?: string) => {
      source ??= rank ?? namedRank ?? null;
      return '';
    });
    // No format starts a line with one space that matters, but the other prefixes are found at the very start.
    if (text !== line.text && /^ \S/.test(text) && /<std\w{3,4}>: /.test(line.text)) text = text.slice(1);
  }
  for (let layer = 0; layer < MAX_LAYERS; layer++) {
    if ((kernel && KERNEL_STAMP.test(text)) || NCCL_STAMP.test(text)) break;
    const prefix = TIMESTAMP.exec(text) ?? LABEL.exec(text);
    if (!prefix) break;
    source ??= prefix.slice(1).find(Boolean) ?? null;
    text = text.slice(prefix[0].length);
  }
  return { text, source };
}

/** "name: " also starts many a tool's own lines, so it is a label only when a few names start most of them. */
function hasHostLabels(lines: readonly Line[]): boolean {
  const hosts = new Set<string>();
  let written = 0;
  let labelled = 0;
  for (const { text } of lines) {
    if (text.trim() === '' || text.startsWith('$ ')) continue;
    written++;
    const host = HOST.exec(text)?.[1];
    if (host === undefined) continue;
    labelled++;
    hosts.add(host);
  }
  return labelled > written * 0.6 && hosts.size <= Math.ceil(labelled / 2);
}

/** Where several sources ran the same command at once, puts each one's lines together. */
function untangle(lines: readonly Line[]): readonly Line[] {
  const openings = new Map<string, string>();
  for (const { source, text } of lines) {
    if (source !== null && !openings.has(source) && text.trim() !== '')
      openings.set(source, text.replace(/[\da-f]+/g, ''));
  }
  if (new Set(openings.values()).size === openings.size) return lines;
  let current: string | null = null;
  const streams = groupBy(lines, (line) => {
    current = line.source ?? current;
    return current;
  });
  return [...streams.values()].flat();
}
