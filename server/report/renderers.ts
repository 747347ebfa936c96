import type { ReportFormat } from '../../shared/reports.ts';
import { withoutTokens } from '../../shared/secrets.ts';
import { csvOf } from './csv.ts';
import { junitOf } from './junit.ts';
import type { PairsOf, Report } from './model.ts';

/** The HTML that reports are made of, which server/web hands in. */
export interface Pages {
  htmlOf(report: Report): string;
  chartsOf(report: Report): string;
  heatmapsOf(pairs: PairsOf): string;
}

const RENDERERS: Record<Exclude<ReportFormat, 'bundle'>, (report: Report, pages: Pages) => string> = {
  html: (report, pages) => pages.htmlOf(report),
  json: (report) => `${JSON.stringify(report)}\n`,
  junit: junitOf,
  csv: csvOf,
};

export const TEXT_FORMATS = Object.keys(RENDERERS) as (keyof typeof RENDERERS)[];

/** A report leaves the site, and someone may have pasted a token into a note. */
export const render = (report: Report, format: keyof typeof RENDERERS, pages: Pages): string =>
  withoutTokens(RENDERERS[format](report, pages));

export const fileStemOf = ({ id, node }: Pick<Report, 'id' | 'node'>): string =>
  ['gpugate', id, node !== id && node].filter(Boolean).join('-');
