import { z } from 'zod';

export const GPU_TESTS = ['copies', 'matrix', 'memory'] as const;
export type GpuTest = (typeof GPU_TESTS)[number];

export const MATRIX_FORMATS = ['bf16', 'fp16', 'fp8'] as const;
export type MatrixFormat = (typeof MATRIX_FORMATS)[number];

/** A burn-in's rounds take these in turn. */
export const BURN_IN_LOADS = ['bf16', 'fp8', 'memory', 'fp16', 'pulse'] as const;
export type BurnInLoad = (typeof BURN_IN_LOADS)[number];

/** Each figure's words and unit. Those from the link down are sampled while the GPU is under load. */
export const GPU_FIGURES = {
  toGpuGBps: ['copies to the GPU', 'GB/s'],
  fromGpuGBps: ['copies from the GPU', 'GB/s'],
  withinGpuGBps: ['copies within the GPU', 'GB/s'],
  toNextGpuGBps: ['copies to the next GPU', 'GB/s'],
  burstTFLOPS: ['a burst of matrix products', 'TFLOP/s'],
  sustainedTFLOPS: ['sustained matrix products', 'TFLOP/s'],
  fp16TFLOPS: ['sustained fp16 products', 'TFLOP/s'],
  fp8TFLOPS: ['sustained FP8 products', 'TFLOP/s'],
  testedGiB: ['memory tested', 'GiB'],
  pcieGeneration: ['the PCIe link under load', 'generations'],
  pcieMaxGeneration: ['the best PCIe link that both ends support', 'generations'],
  smMHz: ['the clock under load', 'MHz'],
  temperatureC: ["the core's temperature under load", 'C'],
  memoryTemperatureC: ["the memory's temperature under load", 'C'],
  powerW: ['the power draw under load', 'W'],
  throttledPercent: ['time held back by heat or the power supply', '%'],
} as const;
export type GpuFigure = keyof typeof GPU_FIGURES;
export const GPU_FIGURE_NAMES = Object.keys(GPU_FIGURES) as GpuFigure[];

export const MATRIX_RATES = { bf16: 'sustainedTFLOPS', fp16: 'fp16TFLOPS', fp8: 'fp8TFLOPS' } as const;

const productSchema = z.object({
  /** The format, the seed and the library. GPUs of one model give the same bits for the same recipe. */
  recipe: z.string(),
  checksum: z.string(),
  /** Of a sample of its entries, those that differ from the CPU's. */
  offReference: z.int(),
});
export type Product = z.infer<typeof productSchema>;

export const gpuResultSchema = z.object({
  /** What could not be read is left out. */
  figures: z.partialRecord(z.enum(GPU_FIGURE_NAMES), z.number()),
  wrongValues: z.int(),
  products: z.array(productSchema).optional(),
});

export const workerEndingSchema = z.enum(['finished', 'timeout', 'nccl-error', 'local-error', 'died', 'cancelled']);

export const gpuTestsSchema = z.object({
  gpus: z.array(
    z.object({
      pciAddress: z.string(),
      ending: workerEndingSchema,
      message: z.string().nullable(),
      result: gpuResultSchema.nullable(),
    }),
  ),
});

export type GpuResult = z.infer<typeof gpuResultSchema>;
export type GpuTests = z.infer<typeof gpuTestsSchema>;
