import { dirname, join } from 'node:path';
import { z } from 'zod';
import type { BootLog } from '../shared/facts/boot-log.ts';
import { configNameSchema } from '../shared/facts/storage.ts';
import type { Host } from './host/host.ts';

const variables = z.record(z.string().regex(/^[A-Za-z_]\w*$/), z.union([z.string(), z.number()]).transform(String));

const word = z.string().min(1);

const commandSchema = z.tuple([word], z.union([z.string(), z.number()]).transform(String));
const namesDiffer = (all: { name: string }[]) => new Set(all.map(({ name }) => name)).size === all.length;

export const storageFoldersSchema = z.record(
  configNameSchema,
  z.string().startsWith('/', 'write the whole path, from /'),
);

const ncclTestsConfigSchema = z.strictObject({
  /** Where all_reduce_perf and the others are, on every node or inside the image. */
  directory: word,
  launcher: z.enum(['srun', 'mpirun']),
  /** Run by Pyxis under srun, and by Apptainer under mpirun. */
  containerImage: word.optional(),
  partition: word.optional(),
  reservation: word.optional(),
  /** srun's --mpi. */
  mpi: word.default('pmix'),
  /** More flags for the launcher. */
  args: z.array(z.union([z.string(), z.number()]).transform(String)).default([]),
});

export type NcclTestsConfig = z.output<typeof ncclTestsConfigSchema>;

/** The node's own settings. Programs, libraries and files are named only here, never by the server. */
export const agentConfigSchema = z.strictObject({
  nccl: z
    .strictObject({
      library: z.string().min(1).default('libnccl.so.2'),
      env: variables.default({}),
    })
    .prefault({}),
  /** By default, the newest that loads, from beside the NCCL library or the system. */
  cublas: z.strictObject({ library: z.string().min(1).optional() }).prefault({}),
  /** A healthy nvidia-smi can take 30 s without persistence mode. */
  commandDeadlineSeconds: z.number().positive().max(100).default(40),
  ncclTests: ncclTestsConfigSchema.optional(),
  /** An image that is already on the node, and holds a C library; the runtime lends it nvidia-smi. */
  container: z
    .strictObject({
      runtime: z.enum(['docker', 'containerd']).default('docker'),
      image: z.string().regex(/^\w/),
      namespace: z.string().default('k8s.io'),
    })
    .optional(),
  kubernetes: z
    .strictObject({
      kubeconfig: z.string().optional(),
      nodeName: z.string().optional(),
      /** Where the server has put its CA. The join token is then the pod's own. */
      caConfigMap: z.strictObject({ namespace: word, name: word }).optional(),
    })
    .prefault({}),
  slurm: z
    .strictObject({
      /** With `auto`, Slurm is asked where slurmd is running and its slurm.conf is found. */
      enabled: z.union([z.boolean(), z.literal('auto')], 'write true, false or auto').default('auto'),
      conf: z.string().min(1).optional(),
      scontrol: z.string().min(1).default('scontrol'),
    })
    .prefault({}),
  siteChecks: z
    .array(
      z.strictObject({
        name: z.string().min(1),
        command: commandSchema,
        deadlineSeconds: z.number().positive().max(240).default(60),
        /** NHC exits 1 for a failure, where Nagios means a warning. */
        warningFails: z.boolean().default(false),
      }),
    )
    .refine(namesDiffer, 'each check needs a name of its own')
    .default([]),
  siteBenchmarks: z
    .array(
      z.strictObject({
        name: configNameSchema,
        command: commandSchema,
        deadlineSeconds: z.number().positive().max(14_400).default(600),
      }),
    )
    .refine(namesDiffer, 'each benchmark needs a name of its own')
    .default([]),
  training: z
    .strictObject({
      /** One that has PyTorch. With a container, it is the image's. */
      python: word.default('python3'),
      container: z
        .strictObject({
          runtime: z.enum(['docker', 'apptainer']).default('docker'),
          image: z.string().regex(/^[\w/]/),
          /** More flags for the runtime. */
          args: z.array(z.union([z.string(), z.number()]).transform(String)).default([]),
        })
        .optional(),
    })
    .prefault({}),
  /** The folders that fio may test, by the names that profiles use. */
  storage: storageFoldersSchema.default({}),
  test: z
    .strictObject({
      /** Several agents on one machine pose as separate hosts on one GPU. */
      sharedGpu: z.boolean().default(false),
      /** Spoils one value that this node sends to other nodes. */
      corruptBuffer: z.boolean().default(false),
      /** Spoils its GPUs' matrix products, the same way each time. */
      steadilyWrong: z.boolean().default(false),
      /** In training: its ranks lose this long in each step, or end with one wrong weight. */
      stepDelaySeconds: z.number().min(0).max(10).default(0),
      corruptWeights: z.boolean().default(false),
    })
    .prefault({}),
});

export type AgentConfig = z.output<typeof agentConfigSchema>;

export interface NodeOptions {
  name: string;
  host: Host;
  config: AgentConfig;
  logAtEnrolment?: BootLog | null;
}

export const defaultAgentConfig = (): AgentConfig => agentConfigSchema.parse({});

const CUBLAS_MAJOR_VERSIONS = [13, 12, 11];

/** Where cuBLAS may be, newest first. pip puts it beside NCCL, under a folder that depends on its version. */
export function cublasCandidates({
  cublas: { library: named },
  nccl: { library: ncclLibrary },
}: AgentConfig): string[] {
  if (named) return [named];
  const beside = ncclLibrary.includes('/')
    ? ['.', '../../cublas/lib', '../../cu13/lib'].map((to) => join(dirname(ncclLibrary), to))
    : [];
  return [...beside, '', '/usr/local/cuda/lib64'].flatMap((folder) =>
    CUBLAS_MAJOR_VERSIONS.map((major) => join(folder, `libcublas.so.${major}`)),
  );
}
