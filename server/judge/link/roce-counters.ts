import type { Profile } from '../../profiles/profile.ts';
import { roceLimits } from '../checks/roce.ts';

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
