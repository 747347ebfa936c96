import { z } from 'zod';

const number = z.number().nullable();

const linkSchema = z.object({ width: number, maxWidth: number, speedGTps: number, maxSpeedGTps: number });

const pciDeviceSchema = z.object({
  address: z.string(),
  role: z.enum(['gpu', 'nvswitch', 'network']),
  deviceId: z.string().nullable(),
  /** From the root complex down to the device itself. */
  path: z.array(z.string()),
  numaNode: z.int().nullable(),
  link: linkSchema,
  /** Its IOMMU domain: identity, DMA or DMA-FQ. Null with no IOMMU. */
  iommu: z.string().nullable(),
});

/** NVIDIA's devices and the network adapters, as the bus shows them whether or not a driver works. */
export const pciSchema = z.object({
  devices: z.array(pciDeviceSchema),
  /** Those above the devices, by address. */
  bridges: z.record(
    z.string(),
    z.object({
      /** Whether ACS sends peer traffic up to the CPU. Null where the bridge's config cannot be read whole. */
      acsRedirects: z.boolean().nullable(),
      link: linkSchema,
    }),
  ),
});

export type PciDevice = z.infer<typeof pciDeviceSchema>;
