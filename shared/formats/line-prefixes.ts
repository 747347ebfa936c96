import { hasKernelMessages, hasKernelPrefix } from './kernel-records.ts';

export interface Line {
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

/** With the stream and flag of a container runtime's log file, or the host and unit of the journal. A table's row keeps its bar. */
const TIMESTAMP = new RegExp(
  String.raw`^(?:\[(?:${STAMP}|[12]\d{9})\]:?(?:[ \t]|$)?|${STAMP}(?: std(?:out|err) [FP]| [\w.-]{1,64} [\w.-]{1,64}\[\d{1,8}\]:|:| \|(?!.{0,300}\| {0,200}$))?(?:[ \t]|$))`,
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
  /^(?!(?:NVRM|NVML|kernel|mce|audit|srun|slurmstepd|iperf3|ibwarn|ibpanic|nvidia-nvswitch\d+):)([A-Za-z0-9][\w.-]{0,99}):(?: (?!Test (?:NCCL|CUDA|timeout))|$)/;

const SYSLOG_HOST = new RegExp(String.raw`^${STAMP} ([\w.-]{1,64}) kernel: `);
/** dshbak and `clush -b` put a hostlist between two of these. */
const HEADING_RULE = /^-{15,16}$/;
const HEADING = /^([A-Za-z0-9][\w.,[\]-]{0,999})(?: \(\d{1,6}\))?$/;

const MAX_LAYERS = 4;

/**
 * Drops the timestamps and the rank and host labels at the start of lines, in whatever order they were added.
 * A line keeps its source only where that source's output stands by itself.
 */
export function withoutPrefixes(texts: readonly string[]): readonly Line[] {
  const kernel = texts.some(hasKernelMessages);
  let lines = texts.map((text) => peel({ text, source: null }, kernel));
  const byHost = hasHostLabels(lines);
  if (byHost) {
    lines = lines.map((line) => {
      const [label, host] = HOST.exec(line.text) ?? [];
      return label && host ? peel({ text: line.text.slice(label.length), source: host }, kernel) : line;
    });
  }
  if (byHost) return lines;
  // The ranks of one NCCL job write one log between them, and its order matters.
  const oneJob = lines.some(({ text }) => text.includes('NCCL ') || text.includes('# nThread'));
  return (
    underHeadings(lines) ??
    (kernel ? bySyslogHost(lines) : null) ??
    (oneJob ? null : byTask(lines)) ??
    lines.map(({ text }) => ({ text, source: null }))
  );
}

function underHeadings(lines: readonly Line[]): Line[] | null {
  const isRule = (at: number) => HEADING_RULE.test(lines[at]?.text ?? '');
  const kept: Line[] = [];
  let source: string | null = null;
  for (let at = 0; at < lines.length; at++) {
    const heading = isRule(at) && isRule(at + 2) && HEADING.exec(lines[at + 1]?.text ?? '')?.[1];
    if (heading) {
      source = heading;
      at += 2;
    } else kept.push({ text: lines[at]?.text ?? '', source });
  }
  return source === null ? null : kept;
}

/** A site's central log holds every node's kernel. */
function bySyslogHost(lines: readonly Line[]): Line[] | null {
  const named = lines.map(({ text }) => ({ text, source: SYSLOG_HOST.exec(text)?.[1] ?? null }));
  return new Set(named.flatMap(({ source }) => source ?? [])).size > 1 ? named : null;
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

/** "name: " also starts many a tool's own lines, so it is a label only when a few names start most of them, or the kernel's line follows. */
function hasHostLabels(lines: readonly Line[]): boolean {
  const hosts = new Set<string>();
  let written = 0;
  let labelled = 0;
  let kernelLines = 0;
  for (const { text } of lines) {
    if (text.trim() === '' || text.startsWith('$ ')) continue;
    written++;
    const host = HOST.exec(text)?.[1];
    if (host === undefined) continue;
    labelled++;
    hosts.add(host);
    const rest = text.slice(host.length + 2);
    if (hasKernelPrefix(rest) || KERNEL_STAMP.test(rest) || rest.startsWith('NVRM: ')) kernelLines++;
  }
  return labelled > written * 0.6 && (hosts.size <= Math.ceil(labelled / 2) || kernelLines === labelled);
}

/** Null unless several sources ran the same command at once. */
function byTask(lines: readonly Line[]): Line[] | null {
  const openings = new Map<string, string>();
  for (const { source, text } of lines) {
    if (source !== null && !openings.has(source) && text.trim() !== '')
      openings.set(source, text.replace(/[\da-f]+/g, ''));
  }
  if (new Set(openings.values()).size === openings.size) return null;
  let current: string | null = null;
  return lines.map(({ text, source }) => {
    current = source?.replace(/^\d+$/, 'task $&') ?? current;
    return { text, source: current };
  });
}
