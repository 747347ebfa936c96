import { z } from 'zod';

export const findingSchema = z
  .object({
    code: z.string(),
    severity: z.enum(['fail', 'error', 'warn']).describe('error: our tooling could not measure'),
    part: z.string().optional(),
    serial: z.string().optional().describe("The part's serial number, or an adapter's GUID"),
    rail: z.int().optional(),
    farEnd: z.string().optional().describe("The switch and port at the other end of a port's cable"),
    leaf: z.string().optional(),
    nodes: z.array(z.string()).optional().describe('For a fabric finding, the nodes that it keeps from a verdict'),
    observed: z.union([z.number(), z.string()]).optional(),
    expected: z.union([z.number(), z.string()]).optional(),
    unit: z.string().optional(),
    message: z.string(),
    remedy: z.string(),
    evidence: z.array(z.string()),
    run: z.string().optional().describe('The run that holds the attempts named in the evidence'),
  })
  .meta({ id: 'Finding' });

export type Finding = z.infer<typeof findingSchema>;
export type Severity = Finding['severity'];

const SEVERITIES: readonly Severity[] = ['fail', 'error', 'warn'];

export const bySeverity = (a: Finding, b: Finding): number =>
  SEVERITIES.indexOf(a.severity) - SEVERITIES.indexOf(b.severity);

/** One cause can stand in several outcomes, such as a hang on every rail, and is listed once. */
export function distinctFindings(findings: readonly Finding[]): Finding[] {
  return [
    ...new Map(findings.map((finding) => [`${finding.code} ${finding.part} ${finding.message}`, finding])).values(),
  ];
}
