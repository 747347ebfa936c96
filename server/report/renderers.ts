import type { ReportFormat } from '../../shared/reports.ts';
import { withoutTokens } from '../../shared/secrets.ts';
import { htmlOf } from '../web/report-page.tsx';
import { csvOf } from './csv.ts';
import { junitOf } from './junit.ts';
import type { Report } from './model.ts';

const RENDERERS: Record<Exclude<ReportFormat, 'bundle'>, (report: Report) => string> = {
  html: htmlOf,
  json: (report) => `${JSON.stringify(report)}\n`,
  junit: junitOf,
  csv: csvOf,
};

export const TEXT_FORMATS = Object.keys(RENDERERS) as (keyof typeof RENDERERS)[];

/** A report leaves the site, and someone may have pasted a token into a note. */
export const render = (report: Report, format: keyof typeof RENDERERS): string =>
  withoutTokens(RENDERERS[format](report));

export const fileStemOf = ({ id, node }: Pick<Report, 'id' | 'node'>): string =>
  ['gpugate', id, node].filter(Boolean).join('-');
