import { z } from 'zod';

export const ncclTestsConfigSchema = z.strictObject({});
