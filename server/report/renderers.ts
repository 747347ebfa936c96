import type { ReportFormat } from '../../shared/reports.ts';
import { htmlOf } from '../web/report-page.tsx';
import { csvOf } from './csv.ts';
import { junitOf } from './junit.ts';
import type { Report } from './model.ts';

export const RENDERERS: Record<Exclude<ReportFormat, 'bundle'>, (report: Report) => string> = {
  html: htmlOf,
  json: (report) => `${JSON.stringify(report)}\n`,
  junit: junitOf,
  csv: csvOf,
};

export const fileStemOf = ({ id, node }: Pick<Report, 'id' | 'node'>): string =>
  ['gpugate', id, node].filter(Boolean).join('-');
