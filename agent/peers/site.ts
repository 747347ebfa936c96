import { z } from 'zod';
import { AgentError } from '../../shared/agent-api.ts';
import { sealFact } from '../../shared/facts/envelope.ts';
import type { FactValue, Observed } from '../../shared/facts/index.ts';
import { MAX_SITE_FIGURES, siteFigureSchema } from '../../shared/facts/site.ts';
import { configNameSchema } from '../../shared/facts/storage.ts';
import { findJson, isRecord } from '../../shared/formats/json.ts';
import type { SiteSpec } from '../../shared/gen/gpugate/v1/peer.ts';
import { oneLine } from '../../shared/text.ts';
import type { CommandOutput } from '../host/host.ts';
import { transcriptOf, unparsed } from '../probes/probe.ts';
import { beating, type PeerContext, type Prepared, readyToRun } from './peer.ts';

const printedSchema = z
  .record(
    configNameSchema,
    z.preprocess((given) => (isRecord(given) ? given : { value: given }), siteFigureSchema),
  )
  .refine((figures) => Object.keys(figures).length <= MAX_SITE_FIGURES, `it has over ${MAX_SITE_FIGURES} figures`);

/** The last JSON object of its output. Entries that are no figure, such as a version, are passed over. */
function figuresIn(name: string, output: CommandOutput): Observed<FactValue<'site'>> {
  const printed = findJson(output.stdout).findLast(({ truncated }) => !truncated)?.value;
  const entries = Object.entries(isRecord(printed) ? printed : {}).filter(
    ([, given]) => typeof given === 'number' || (isRecord(given) && 'value' in given),
  );
  if (output.exitCode !== 0 || entries.length === 0) return unparsed(name, output);
  const { data, error } = printedSchema.safeParse(Object.fromEntries(entries));
  if (data) return { value: { figures: data } };
  return {
    error: { cause: 'unreadable', message: `${name} printed a bad figure: ${oneLine(z.prettifyError(error))}` },
  };
}

export async function prepareSite({ name }: SiteSpec, context: PeerContext): Promise<Prepared> {
  const benchmark = context.config.siteBenchmarks.find((each) => each.name === name);
  if (!benchmark) throw new AgentError('invalid', `the agent's config names no benchmark ${oneLine(name, 40)}`);
  const [program, ...args] = benchmark.command;
  // It may want the GPUs to itself.
  await context.workers.clear();

  return readyToRun(async (_rendezvous, deadlineMs, onProgress) => {
    // Its name stands for its command line, which may hold a password.
    const command = {
      program,
      args,
      deadlineMs: benchmark.deadlineSeconds * 1000,
      signal: context.signal,
      label: name,
    };
    const result = await beating(context, deadlineMs, onProgress, context.host.run(command));
    return sealFact('site', result.error ? result : figuresIn(name, result.value), transcriptOf([name], result));
  });
}
