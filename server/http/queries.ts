import { z } from 'zod';
import { expandHostlist } from '../../shared/hostlist.ts';
import { type NodeVerdict, STATUSES } from '../../shared/verdict.ts';
import { problem } from './api.ts';

const MAX_PAGE = 10_000;

export const limitQuery = z.coerce.number().int().min(1).max(MAX_PAGE);
export const nextField = z.string().optional().describe('Where there is more: pass it as `after`');
export const BAD_QUERY = { 400: problem('A malformed request') };

const statusList = new RegExp(`^(${STATUSES.join('|')})(,(${STATUSES.join('|')}))*$`);

export const nodeFilterSchema = z.object({
  status: z
    .string()
    .regex(statusList, `give any of ${STATUSES.join(', ')}, with commas between`)
    .optional(),
  gate: z.enum(['allow', 'deny']).optional(),
  nodes: z.string().optional().describe('A hostlist'),
  profile: z.string().optional(),
  code: z.string().optional().describe('Of a finding'),
});

export function nodeFilterOf({ status, gate, nodes, profile, code }: z.infer<typeof nodeFilterSchema>) {
  const names = nodes === undefined ? null : new Set(expandHostlist(nodes));
  return (node: NodeVerdict): boolean =>
    (names?.has(node.name) ?? true) &&
    (status?.split(',').includes(node.status) ?? true) &&
    (gate === undefined || node.gate === gate) &&
    (profile === undefined || node.profile === profile) &&
    (code === undefined || node.findings.some((finding) => finding.code === code));
}
