import type { FactKind, FactValue, Observed } from '../../shared/facts/index.ts';
import { oneLine } from '../../shared/text.ts';
import type { AgentConfig } from '../config.ts';
import type { CommandOutput, Host } from '../host/host.ts';

/** Reads one kind of fact, and never judges it. */
export type Probe<K extends FactKind> = (reader: Reader) => Promise<Observed<FactValue<K>>>;

export type Reader = ReturnType<typeof createReader>;

/** A probe's view of the host, which keeps all that it saw as the fact's raw output. */
export function createReader(host: Host, config: AgentConfig) {
  const transcript: string[] = [];
  const fileLines: string[] = [];

  async function run(program: string, ...args: string[]) {
    const result = await host.run({ program, args, deadlineMs: config.commandDeadlineSeconds * 1000 });
    const { value, error } = result;
    const output = error ? `[${error.message}]\n` : value.stdout + value.stderr;
    transcript.push(
      `$ ${[program, ...args].join(' ')}\n${output}${value?.exitCode ? `[exit ${value.exitCode}]\n` : ''}`,
    );
    return result;
  }

  return {
    host,
    config,
    run,
    raw: () => [...transcript, ...fileLines.sort()].join(''),

    /** A file's trimmed text, or null where it is missing, unreadable or empty. */
    async text(path: string): Promise<string | null> {
      const { value, error } = await host.files.read(path);
      const text = value?.toString().trim();
      if (error?.cause !== 'missing') fileLines.push(`${path}: ${text ?? `[${error?.message}]`}\n`);
      return text || null;
    },

    /** Runs a tool and parses what it printed; what cannot be parsed is an error that quotes the tool. */
    async parse<T>(parser: (stdout: string) => T | null, program: string, ...args: string[]): Promise<Observed<T>> {
      const { value: output, error } = await run(program, ...args);
      if (error) return { error };
      const value = parser(output.stdout);
      return value === null ? unparsed(program, output) : { value };
    },
  };
}

function unparsed(program: string, { exitCode, stdout, stderr }: CommandOutput): Observed<never> {
  const said = oneLine(`${stderr} ${stdout}`, 300) || 'nothing';
  return exitCode === 0
    ? { error: { cause: 'unreadable', message: `${program} printed what gpugate cannot read: ${said}` } }
    : { error: { cause: 'failed', message: `${program} exited with ${exitCode}: ${said}` } };
}

export function numberIn(text: string | null): number | null {
  const value = Number.parseFloat(text ?? '');
  return Number.isFinite(value) ? value : null;
}
