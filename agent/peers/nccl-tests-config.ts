import { z } from 'zod';

const word = z.string().min(1);

export const ncclTestsConfigSchema = z.strictObject({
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
