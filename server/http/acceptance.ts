import { createDeliveries } from '../deliveries/service.ts';
import { createDocuments } from '../report/documents.ts';
import { createReporter } from '../report/reporter.ts';
import type { Services } from './api.ts';

export type AcceptanceServices = ReturnType<typeof withAcceptance>;

/** Adds what the routes of reports and deliveries, the metrics and the dashboard share. */
export function withAcceptance(services: Services) {
  const reporter = createReporter(services);
  const deliveries = createDeliveries(services, reporter);
  return { ...services, reporter, deliveries, documents: createDocuments(services, reporter, deliveries) };
}
