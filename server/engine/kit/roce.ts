import { z } from 'zod';
import type { RdmaPort } from '../../../shared/facts/rdma.ts';
import { defineRdmaLimits, type Profile, shareSchema } from '../model/profile.ts';
export const roceLimits = defineRdmaLimits('roce', {
  priority: z.int().min(0).max(7).optional().describe('The lossless priority, on which PFC must be on'),
  trust: z.enum(['dscp', 'pcp']).optional().describe("What the adapter takes a packet's priority from"),
  ecn: z.boolean().optional().describe('Whether congestion notices must be on, for that priority'),
  maxRetransmitShare: shareSchema.optional().describe('Of the packets sent: 0.00001 for 0.001%'),
});

/** By the names that sysfs and mlx5's ethtool give them. */
export const ROCE_COUNTERS = {
  retransmits: /^(packet_seq_err|local_ack_timeout_err)$/,
  packets: /^port_xmit_packets$/,
  discards: /^rx_prio\d_(buf_|cong_)?discards?$/,
  pauses: /^[rt]x_prio\d_pause$/,
  storms: /^tx_pause_storm_error_events$/,
  notices: /^(np_cnp_sent|rp_cnp_handled)$/,
};

const USUAL_RETRANSMIT_SHARE = 1e-5;
/** Fewer prove nothing, however little was sent. */
const MIN_RETRANSMITS = 10;

export function isLossy(profile: Profile, retransmits: number, packets: number): boolean {
  const { maxRetransmitShare = USUAL_RETRANSMIT_SHARE } = roceLimits.of(profile);
  return retransmits > Math.max(MIN_RETRANSMITS, maxRetransmitShare * packets);
}

/** The GIDs that can cross a router. */
export const routableGidsOf = ({ gids }: RdmaPort) =>
  (gids ?? []).filter(({ gid, type }) => type === 'RoCE v2' && !gid.startsWith('fe80'));
