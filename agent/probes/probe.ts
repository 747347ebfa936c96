import type { BootLog } from '../../shared/facts/boot-log.ts';
import type { FactKind, FactValue, Observed } from '../../shared/facts/index.ts';
import { oneLine } from '../../shared/text.ts';
import type { AgentConfig } from '../config.ts';
import type { CommandOutput, CommandResult, Host } from '../host/host.ts';
import type { ProcessEntry } from './process-table.ts';

/** Reads one kind of fact, and never judges it. */
export type Probe<K extends FactKind> = (reader: Reader) => Promise<Observed<FactValue<K>>>;

export type CommandLine = [program: string, ...args: string[]];

export type Reader = ReturnType<typeof createReader>;

export interface ProbeContext {
  name: string;
  address: string | null;
  host: Host;
  config: AgentConfig;
  /** What the kernel log held when the node joined. Null for `check`, which has not. */
  logAtEnrolment: BootLog | null;
  /** Another probe's result in the same call, so that no tool is asked twice. */
  resultOf<K extends FactKind>(probe: Probe<K>): Promise<Observed<FactValue<K>>>;
  processTable(): Promise<ProcessEntry[] | null>;
}

/** A probe's view of the host, which keeps all that it saw as the fact's raw output. */
export function createReader(context: ProbeContext) {
  const { host, config } = context;
  const transcript: string[] = [];
  const fileLines: string[] = [];

  /** With a label, that is recorded in place of the command line, which may hold a password. */
  async function run([program, ...args]: CommandLine, deadlineSeconds = config.commandDeadlineSeconds, label?: string) {
    const result = await host.run({ program, args, deadlineMs: deadlineSeconds * 1000, label });
    transcript.push(transcriptOf(label ? [label] : [program, ...args], result));
    return result;
  }

  return {
    ...context,
    run,
    keep: (raw: string) => void transcript.push(raw),
    list: async (path: string): Promise<string[]> => (await host.files.list(path)).value ?? [],
    raw: () => [...transcript, ...fileLines.sort()].join(''),

    /** A file's trimmed text, or null where it is missing, unreadable or empty. */
    async text(path: string): Promise<string | null> {
      const { value, error } = await host.files.read(path);
      const text = value?.toString().trim();
      if (error?.cause !== 'missing') fileLines.push(`${path}: ${text ?? `[${error?.message}]`}\n`);
      return text || null;
    },

    /** Runs a tool and parses what it printed; what cannot be parsed is an error that quotes the tool. */
    async parse<T>(
      parser: (stdout: string, stderr: string) => T | null,
      ...command: CommandLine
    ): Promise<Observed<T>> {
      const { value: output, error } = await run(command);
      if (error) return { error };
      const value = parser(output.stdout, output.stderr);
      return value === null ? unparsed(command[0], output) : { value };
    },
  };
}

export function transcriptOf(line: CommandLine, { value, error }: CommandResult): string {
  const output = error ? `[${error.message}]\n` : value.stdout + value.stderr;
  return `$ ${line.join(' ')}\n${output}${value?.exitCode ? `[exit ${value.exitCode}]\n` : ''}`;
}

export function unparsed(program: string, { exitCode, stdout, stderr }: CommandOutput): Observed<never> {
  const said = oneLine(`${stderr} ${stdout}`, 300) || 'nothing';
  return exitCode === 0
    ? { error: { cause: 'unreadable', message: `${program} printed what gpugate cannot read: ${said}` } }
    : { error: { cause: 'failed', message: `${program} exited with ${exitCode}: ${said}` } };
}

export function numberIn(text: string | null): number | null {
  const value = Number.parseFloat(text ?? '');
  return Number.isFinite(value) ? value : null;
}
