import { z } from 'zod';
import { isLoopback } from '../../shared/address.ts';
import { parseCpuList } from '../../shared/cpu-list.ts';
import { sealFact } from '../../shared/facts/envelope.ts';
import { TRAINING_MODELS, trainingRankSchema } from '../../shared/facts/training.ts';
import { tryParseJson } from '../../shared/formats/json.ts';
import { parseNcclLog } from '../../shared/formats/nccl-log.ts';
import type { TrainingSpec } from '../../shared/gen/gpugate/v1/peer.ts';
import { packageFile } from '../../shared/package-files.ts';
import { oneLine } from '../../shared/text.ts';
import type { AgentConfig } from '../config.ts';
import { MARK } from '../gpu/protocol.ts';
import type { Command, CommandResult } from '../host/host.ts';
import type { CommandLine } from '../probes/probe.ts';
import { ncclEnvironment } from './nccl-environment.ts';
import { collectivesShape, gpuListSchema, portListSchema } from './nccl-spec.ts';
import { beating, type PeerContext, type Prepared, readyToRun, validated } from './peer.ts';

const specSchema = z.object({
  gpus: z.union([gpuListSchema, z.tuple([])]),
  ports: portListSchema,
  firstRank: z.int(),
  rankCount: z.int().min(1),
  model: z.enum(TRAINING_MODELS),
  shard: z.boolean(),
  steps: z.int().min(1).max(1000),
  deadlineSeconds: z.int().min(1).max(3600),
  settings: collectivesShape.settings,
});

const meetingSchema = z.object({ address: z.string().regex(/^[\w.:%-]{1,255}$/), port: z.int().min(1).max(65_535) });
const printedSchema = z.object({ ranks: z.array(trainingRankSchema.extend({ log: z.string() })) });

/** For PyTorch to load, and for every node to come. It must end before the server gives up on a peer that is being prepared. */
const START_SECONDS = 240;
/** The script ends a hang by itself, so this only backs it up. */
const LONGEST_MS = 4 * 3_600_000;
const IN_IMAGE = '/gpugate-train.py';

/** A container shares the node's network, since the ranks meet on it, and gets its GPUs and adapters. */
export function trainingLine(
  { python, container }: AgentConfig['training'],
  hasGpus: boolean,
  hasPorts: boolean,
): CommandLine {
  const script = packageFile('agent/training/train.py');
  if (!container) return [python, script];
  const { runtime, image, args } = container;
  const mount = `${script}:${IN_IMAGE}:ro`;
  const flags =
    runtime === 'apptainer'
      ? ['exec', ...(hasGpus ? ['--nv'] : []), '--bind', mount]
      : [
          ...['run', '--rm', '--init', '--pull=never', '--network=host', '--ipc=host', '--ulimit=memlock=-1'],
          ...(hasGpus ? ['--gpus=all'] : []),
          ...(hasPorts ? ['--device=/dev/infiniband'] : []),
          ...['--volume', mount, '--entrypoint='],
        ];
  return [runtime, ...flags, ...args, image, python, IN_IMAGE];
}

function factOf({ value, error }: CommandResult, python: string) {
  if (error) return sealFact('training', { error }, error.message);
  const printed = printedSchema.safeParse(tryParseJson(value.stdout.split(MARK)[1] ?? '')).data;
  if (!printed) {
    // Python's own error is the last line of a traceback.
    const said = oneLine(value.stderr.trim().split('\n').at(-1) ?? '', 300) || 'nothing';
    const message = `${python} exited with ${value.exitCode} before it trained: ${said}`;
    return sealFact('training', { error: { cause: 'failed', message } }, value.stdout + value.stderr);
  }
  const raw = printed.ranks.map(
    ({ log, ...rank }, index) => `== rank ${index} of this node: ${JSON.stringify(rank)}\n${log}`,
  );
  const ranks = printed.ranks.map((rank) => ({ ...rank, log: parseNcclLog(rank.log) }));
  return sealFact('training', { value: { ranks } }, raw.join('') + value.stderr);
}

export async function prepareTraining(wireSpec: TrainingSpec, context: PeerContext): Promise<Prepared> {
  const { gpus, ports, settings, rankCount, ...spec } = validated(specSchema, wireSpec);
  const { host, config, signal } = context;
  await context.workers.clear();
  const address = rankCount > Math.max(1, gpus.length) && context.address ? context.address : '127.0.0.1';
  const glooInterface = isLoopback(address) ? 'lo' : host.interfaceWithAddress(address);
  const cpusOf = async (pciAddress: string) =>
    parseCpuList(String((await host.files.read(`/sys/bus/pci/devices/${pciAddress}/local_cpulist`)).value ?? ''));
  const job = {
    ...spec,
    ranks: rankCount,
    gpus: await Promise.all(gpus.map(async ({ uuid, pciAddress }) => ({ uuid, cpus: await cpusOf(pciAddress) }))),
    env: {
      ...(glooInterface && { GLOO_SOCKET_IFNAME: glooInterface }),
      ...(await ncclEnvironment({ settings, ports }, context)),
    },
    round: context.round,
    startSeconds: START_SECONDS,
    test: { delaySeconds: config.test.stepDelaySeconds, corruptWeights: config.test.corruptWeights },
  };
  const [program, ...args] = trainingLine(config.training, gpus.length > 0, ports.length > 0);
  const commandFor = (meeting: z.infer<typeof meetingSchema>): Command => ({
    program,
    args: [...args, JSON.stringify({ ...job, ...meeting })],
    deadlineMs: LONGEST_MS,
    signal,
    // Killing Docker's client would leave its container running.
    ...(program === 'docker' && { graceMs: 3000 }),
  });
  const ending = (work: Promise<CommandResult>) => work.then((result) => factOf(result, config.training.python));

  if (spec.firstRank > 0)
    return readyToRun((rendezvous, deadlineMs, onProgress) => {
      const meeting = validated(meetingSchema, tryParseJson(rendezvous.toString()));
      return beating(context, deadlineMs, onProgress, ending(host.run(commandFor(meeting))));
    });

  const { value, error, ended } = await host.startListener((port) => commandFor({ address, port }));
  if (error) return { failure: await ending(Promise.resolve(ended ?? { error })) };
  return {
    peer: {
      rendezvous: Buffer.from(JSON.stringify({ address, port: value.port })),
      run: (_rendezvous, deadlineMs, onProgress) => beating(context, deadlineMs, onProgress, ending(value.result)),
    },
  };
}
