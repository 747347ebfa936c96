import type { Child } from 'hono/jsx';
import { unique } from '../../../shared/collections.ts';
import { DAY_MS, HOUR_MS } from '../../../shared/units.ts';
import type { NodeVerdict } from '../../../shared/verdict.ts';
import { Refusal } from '../../refusal.ts';
import { LINKS } from './layout.tsx';

// What an operator can do from a node's page. Each form becomes a request to the REST API, which checks and audits it.

type Field = (name: string) => string;

function after(field: Field, name: 'days' | 'hours', nowMs: number): string {
  const count = Number(field(name));
  if (!(count > 0 && count <= 9999)) throw new Refusal(422, `give a number of ${name} from 1 to 9,999`);
  return new Date(nowMs + count * (name === 'days' ? DAY_MS : HOUR_MS)).toISOString();
}

export function requestFor(
  node: string,
  field: Field,
  nowMs: number,
): { method?: string; path: string; body?: object } {
  const nodes = [node];
  switch (field('action')) {
    case 'retest':
      return { path: '/v1/runs', body: { nodes, plan: 'quick', retest: true } };
    case 'repair':
      return { path: `/v1/nodes/${encodeURIComponent(node)}/repaired`, body: { note: field('note') } };
    case 'waive': {
      const [code, ...part] = field('finding').split(' ');
      const terms = { author: field('author'), reason: field('reason'), expiresAt: after(field, 'days', nowMs) };
      return { path: '/v1/waivers', body: { nodes, codes: [code], part: part.join(' ') || undefined, ...terms } };
    }
    case 'revoke':
      return { method: 'DELETE', path: `/v1/waivers/${field('waiver').replace(/[^\w-]/g, '_')}` };
    case 'quarantine':
      return { path: '/v1/quarantine', body: { nodes, reason: field('reason') } };
    case 'release':
      return { path: '/v1/quarantine/release', body: { nodes } };
    case 'maintain':
      return {
        path: '/v1/maintenance',
        body: { nodes, until: after(field, 'hours', nowMs), note: field('note') || undefined },
      };
    case 'end-maintenance':
      return { path: '/v1/maintenance', body: { nodes, until: null } };
    default:
      throw new Refusal(400, 'there is no such action');
  }
}

const Input = ({ label, name, value }: { label: string; name: string; value?: number }) => (
  <label>
    {label}
    <input name={name} required {...(value && { type: 'number', min: '1', value: String(value) })} />
  </label>
);

export function Actions({ node, formKey }: { node: NodeVerdict; formKey: string }) {
  const Form = ({ action, button, children }: { action: string; button: string; children?: Child }) => (
    <form class="row filters" method="post" action={`${LINKS.node(node.name)}/actions`} aria-label={button}>
      <input type="hidden" name="key" value={formKey} />
      <input type="hidden" name="action" value={action} />
      {children}
      <button type="submit">{button}</button>
    </form>
  );
  const waivable = unique([
    ...node.findings.flatMap(({ severity, code, part = '' }) => (severity === 'warn' ? [] : `${code} ${part}`.trim())),
    ...node.unmeasured.map(({ check, part = '' }) => `${check} ${part}`.trim()),
  ]);
  return (
    <details id="actions">
      <summary>Retest, repair, waive or take out of service</summary>
      <Form action="retest" button="Retest" />
      <Form action="repair" button="Record the repair and retest">
        <Input label="What was done" name="note" />
      </Form>
      {waivable.length > 0 && (
        <Form action="waive" button="Waive">
          <label>
            Finding
            <select name="finding">
              {waivable.map((each) => (
                <option>{each}</option>
              ))}
            </select>
          </label>
          <Input label="Your name" name="author" />
          <Input label="Reason" name="reason" />
          <Input label="Days" name="days" value={7} />
        </Form>
      )}
      {node.waivers.map(({ id, hostlist }) => (
        <Form action="revoke" button={`Revoke the waiver ${id}${hostlist === node.name ? '' : ', on all its nodes'}`}>
          <input type="hidden" name="waiver" value={id} />
        </Form>
      ))}
      {node.quarantine ? (
        <Form action="release" button="End the quarantine" />
      ) : (
        <Form action="quarantine" button="Quarantine">
          <Input label="Reason" name="reason" />
        </Form>
      )}
      {node.maintenance ? (
        <Form action="end-maintenance" button="End the maintenance" />
      ) : (
        <Form action="maintain" button="Begin maintenance">
          <Input label="Hours" name="hours" value={4} />
          <Input label="Note" name="note" />
        </Form>
      )}
    </details>
  );
}
