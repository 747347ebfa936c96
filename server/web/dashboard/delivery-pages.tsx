import { type Delivery, statusRowsOf } from '../../../shared/delivery.ts';
import { compressHostlist } from '../../../shared/hostlist.ts';
import { oneLine } from '../../../shared/text.ts';
import type { Services } from '../../http/api.ts';
import { waiversIn } from '../../report/sections.ts';
import { timeText } from '../format.ts';
import { Badge, Banner, FactList, Prose, Section, Table } from '../parts/basics.tsx';
import { Conditions, DeliveryHistory, termsFactsOf } from '../parts/delivery.tsx';
import { WaiverTable } from '../parts/findings.tsx';
import { LINKS, Live, NodesSection, placeOfNode, ReportLinks, type View } from './layout.tsx';

export async function deliveriesView({ deliveries }: Services): Promise<View> {
  const rows = await Promise.all(
    deliveries.list().map(async ({ name, hostlist, profile, createdAt, signedAt }) => [
      <a href={LINKS.delivery(name)}>{name}</a>,
      <span>
        <Badge state={signedAt ? 'signed' : (await deliveries.get(name)).state} /> {signedAt && timeText(signedAt)}
      </span>,
      oneLine(hostlist, 120),
      profile,
      timeText(createdAt),
    ]),
  );
  const body = (
    <Live id="deliveries">
      <h1>Deliveries</h1>
      {rows.length === 0 && (
        <p class="banner none">
          <Prose text="There is no delivery yet. Record one with `gpugate delivery create`." />
        </p>
      )}
      <Table head={['Delivery', 'State', 'Nodes', 'Profile', 'Created']} rows={rows} />
    </Live>
  );
  return { title: 'Deliveries', tab: 'Deliveries', body };
}

const HEADLINES: Record<Delivery['state'], string> = {
  pending: 'No verdict yet',
  refused: 'Not accepted',
  ready: 'Ready to sign',
  signed: 'Accepted and signed',
};

/** A step may end in the command that carries it out. */
function Step({ text }: { text: string }) {
  const [words, command] = text.split(/: (?=gpugate )/);
  return (
    <li>
      {words}
      {command && (
        <span>
          : <code>{command}</code>
        </span>
      )}
    </li>
  );
}

export async function deliveryView(services: Services, name: string): Promise<View> {
  const { delivery, verdicts } = await services.deliveries.evidenceOf(name);
  const tiles = delivery.nodes.map((node) => ({
    name: node.name,
    state: node.standing,
    mark: node.waived ? ('waived' as const) : undefined,
    reason: node.reason,
    group: placeOfNode(services, node.name).leaf,
  }));
  const against = statusRowsOf(delivery.nodes.filter(({ standing }) => standing !== 'accepted'));
  const waivers = waiversIn(verdicts);
  const waived = delivery.nodes.flatMap((node) => (node.waived ? node.name : []));
  const body = (
    <Live id="delivery">
      <div class="title">
        <h1>Delivery {name}</h1>
        <ReportLinks path={LINKS.delivery(name)} />
      </div>
      {delivery.terms.description && <p>{delivery.terms.description}</p>}
      <Banner state={delivery.state} title={HEADLINES[delivery.state]} reasons={[]} />
      {waived.length > 0 && (
        <p class="notice">A waiver excuses something on {oneLine(compressHostlist(waived), 200)}</p>
      )}
      <FactList items={termsFactsOf(delivery)} />
      <Conditions delivery={delivery} />
      {delivery.todo.length > 0 && (
        <Section id="todo" title="Left to do">
          <ol>
            {delivery.todo.map((text) => (
              <Step text={text} />
            ))}
          </ol>
        </Section>
      )}
      <NodesSection tiles={tiles}>
        <Table
          head={['Nodes|hosts', 'Status|tight', 'Why']}
          rows={against.map(({ hostlist, standing, reason }) => [hostlist, <Badge state={standing} />, reason])}
        />
      </NodesSection>
      {waivers.length > 0 && (
        <Section id="waivers" title="Waivers">
          <WaiverTable waivers={waivers} />
        </Section>
      )}
      <DeliveryHistory delivery={delivery} links={LINKS} />
    </Live>
  );
  return { title: `Delivery ${name}`, tab: 'Deliveries', body };
}
