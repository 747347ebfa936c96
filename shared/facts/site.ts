import { z } from 'zod';

export const MAX_SITE_FIGURES = 64;

export const siteFigureSchema = z.object({
  value: z.number().min(0),
  unit: z.string().max(24).default(''),
  better: z.enum(['more', 'less']).nullable().default(null),
});

export const siteFiguresSchema = z.object({ figures: z.record(z.string(), siteFigureSchema) });
