import { createHmac } from 'node:crypto';
import type { Change } from '../../shared/changes.ts';
import { groupsOf, unique } from '../../shared/collections.ts';
import { integerAt, tryParseJson } from '../../shared/formats/json.ts';
import { compressHostlist } from '../../shared/hostlist.ts';
import { oneLine } from '../../shared/text.ts';
import { DAY_MS } from '../../shared/units.ts';
import type { Receiver } from '../config.ts';

const MAX_LINES = 20;
/** Long, so that an alert is not taken for resolved because we are down. */
const ALERT_LIFETIME_MS = 30 * DAY_MS;

/** Of a sample, whose id is 0. It outlasts the usual wait for a group. */
const TEST_LIFETIME_MS = 120_000;

type NodeChange = Extract<Change, { node: string }>;

export interface Post {
  url: string;
  body: string;
  headers?: Record<string, string>;
  /** For a service that answers 200 to what it refuses. */
  refusalIn?(answer: string): string | null;
}

function headlineOf({ from, to, gate }: NodeChange): string {
  return from === to ? `${to}, and the gate says ${gate}` : `${to} (was ${from})${gate === 'deny' ? ', denied' : ''}`;
}

const findingOf = ({ findings, from, to }: NodeChange) =>
  (from === to && findings.find(({ code }) => code === 'trend.sinking')) || (to === 'pass' ? undefined : findings[0]);

/** Nodes that changed alike share a line, so a dead switch is one. */
function linesOf(changes: readonly Change[]): string[] {
  const keyOf = (change: Change) => ('node' in change ? `${headlineOf(change)} ${findingOf(change)?.code}` : change.id);
  const lines = groupsOf(changes, keyOf).map((own) => {
    const [first] = own;
    if ('fabric' in first) return `Fabric fault ${first.fabric}: ${first.finding.code}: ${first.finding.message}`;
    if ('run' in first)
      return `Run ${first.run} of ${oneLine(first.hostlist, 100)}: ${first.accepted ? 'accepted' : `not accepted; ${first.reasons.join('; ')}`}`;
    if ('delivery' in first) return `Delivery ${first.delivery} was signed by ${first.by}`;
    if ('cap' in first)
      return first.cap === 'cleared'
        ? 'The failed nodes are within the cap again'
        : `${first.failed} nodes have failed, and the gate denies only ${first.limit}`;
    const nodes = unique(own.flatMap((each) => ('node' in each ? each.node : [])));
    const finding = findingOf(first);
    const why = finding ? `: ${finding.code}${nodes.length > 1 ? `; on ${first.node},` : ':'} ${finding.message}` : '';
    return `${oneLine(compressHostlist(nodes), 200)}: ${headlineOf(first)}${why}`;
  });
  const more = lines.length > MAX_LINES ? [`and ${lines.length - MAX_LINES} more: see gpugate status`] : [];
  return [...lines.slice(0, MAX_LINES).map((line) => oneLine(line, 500)), ...more];
}

/** A space of no width keeps "@channel" from calling anyone. */
const chatTextOf = (changes: readonly Change[]) =>
  ['gpugate', ...linesOf(changes)].join('\n').replaceAll('@', '@\u200b');

/** Null for what is neither the beginning nor the end of a trouble. An alert's labels are the same at both. */
export function alertOf(change: Change): { labels: Record<string, string>; isFiring: boolean; remedy?: string } | null {
  if ('cap' in change)
    return { labels: { alertname: 'GpugateCapExceeded', severity: 'critical' }, isFiring: change.cap === 'exceeded' };
  if ('fabric' in change) {
    const { code, rail = '', leaf, nodes = [], remedy } = change.finding;
    const labels = {
      alertname: 'GpugateFabricFault',
      severity: 'critical',
      code,
      rail: String(rail),
      place: leaf ?? compressHostlist(nodes),
    };
    return { labels, isFiring: change.fabric === 'found', remedy };
  }
  if (!('node' in change) || (change.from !== 'fail' && change.to !== 'fail')) return null;
  const labels = { alertname: 'GpugateNodeFailed', severity: 'warning', node: change.node };
  return { labels, isFiring: change.to === 'fail', remedy: change.findings[0]?.remedy };
}

type Format = (changes: readonly Change[], receiver: Receiver, nowMs: number) => Post | null;

export const FORMATS: Record<Receiver['format'], Format> = {
  json(changes, { url, secret }) {
    const body = JSON.stringify({ changes });
    const signature = secret && `sha256=${createHmac('sha256', secret).update(body).digest('hex')}`;
    return { url, body, ...(signature && { headers: { 'gpugate-signature': signature } }) };
  },

  slack(changes, { url }) {
    const text = chatTextOf(changes).replaceAll('&', '&amp;').replaceAll('<', '&lt;').replaceAll('>', '&gt;');
    return { url, body: JSON.stringify({ text, mrkdwn: false }) };
  },

  feishu(changes, { url, secret }, nowMs) {
    const timestamp = String(Math.floor(nowMs / 1000));
    // Feishu takes the time and the secret for the key, and signs nothing with it.
    const signed = secret && { timestamp, sign: createHmac('sha256', `${timestamp}\n${secret}`).digest('base64') };
    // It has no escape for the bracket that begins a mention.
    const text = chatTextOf(changes).replaceAll('<', '\u2039');
    function refusalIn(answer: string) {
      const code = integerAt(tryParseJson(answer), 'code');
      return code ? `Feishu's code ${code}` : null;
    }
    return { url, body: JSON.stringify({ ...signed, msg_type: 'text', content: { text } }), refusalIn };
  },

  alertmanager(changes, { url }, nowMs) {
    const alerts = changes.flatMap((change) => {
      const alert = alertOf(change);
      if (!alert) return [];
      const { labels, isFiring, remedy } = alert;
      const annotations = { summary: linesOf([change]).join(), ...(isFiring && remedy && { remedy }) };
      const lifetimeMs = !isFiring ? 0 : change.id === 0 ? TEST_LIFETIME_MS : ALERT_LIFETIME_MS;
      return { labels, annotations, endsAt: new Date(nowMs + lifetimeMs).toISOString() };
    });
    const last = groupsOf(alerts, ({ labels }) => JSON.stringify(labels)).map((own) => own.at(-1));
    const api = /\/alerts\/?$/.test(url) ? url : `${url.replace(/\/$/, '')}/api/v2/alerts`;
    return last.length > 0 ? { url: api, body: JSON.stringify(last) } : null;
  },
};
