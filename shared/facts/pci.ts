import { z } from 'zod';

const pciDeviceSchema = z.object({
  address: z.string(),
  role: z.enum(['gpu', 'nvswitch', 'network']),
  deviceId: z.string().nullable(),
  /** From the root complex down to the device itself. */
  path: z.array(z.string()),
  numaNode: z.int().nullable(),
});

/** NVIDIA's devices and the network adapters, as the bus shows them whether or not a driver works. */
export const pciSchema = z.object({ devices: z.array(pciDeviceSchema) });

export type PciDevice = z.infer<typeof pciDeviceSchema>;
export type Pci = z.infer<typeof pciSchema>;
