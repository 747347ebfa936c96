import type { Clock } from '../../shared/clock.ts';
import type { Delivery } from '../../shared/delivery.ts';
import { compressHostlist } from '../../shared/hostlist.ts';
import type { RunOptions } from '../../shared/run-options.ts';
import { withoutTokens } from '../../shared/secrets.ts';
import { oneLine } from '../../shared/text.ts';
import type { Plan, Run } from '../../shared/verdict.ts';
import type { Fleet } from '../fleet/fleet.ts';
import { Refusal } from '../refusal.ts';
import type { Reporter } from '../report/reporter.ts';
import type { RunService } from '../runs/service.ts';
import type { DeliveryRow } from '../store/deliveries.ts';
import type { Store } from '../store/store.ts';
import { allowedErrorsUnder } from './burn-in.ts';
import { gather, membersOf, provisionalRunsOf } from './gather.ts';
import { asksEveryPair, changesOfTerms, joinedNamesOf, type TermsChange, termsAfter } from './terms.ts';

export type Deliveries = ReturnType<typeof createDeliveries>;

export function createDeliveries(
  { store, fleet, runs, clock }: { store: Store; fleet: Fleet; runs: RunService; clock: Clock },
  reporter: Reporter,
) {
  const table = store.acceptance.deliveries;
  const now = () => new Date(clock.nowMs()).toISOString();

  function rowOf(name: string): DeliveryRow {
    const row = table.get(name);
    if (!row) throw new Refusal(404, `there is no delivery ${oneLine(name, 80)}`);
    return row;
  }

  function openRowOf(name: string): DeliveryRow {
    const row = rowOf(name);
    if (row.signedAt)
      throw new Refusal(409, `the delivery ${name} was signed at ${row.signedAt}, and no longer changes`);
    return row;
  }

  /** Calls `work` in a turn in which none of the delivery's finished runs lacks its digest. */
  async function whenDigested<T>(name: string, work: (row: DeliveryRow) => T | Promise<T>): Promise<T> {
    for (;;) {
      const row = rowOf(name);
      const ids = row.signedAt ? [] : membersOf(row, fleet, store).runs.map(({ id }) => id);
      const lacking = reporter.undigested(ids);
      const [unjudged] =
        lacking.length > 0 || row.signedAt
          ? []
          : provisionalRunsOf(row, fleet, store).filter(({ ifAgreed }) => !ifAgreed);
      if (lacking.length === 0 && !unjudged) return work(row);
      await (unjudged ? reporter.judgeAsAgreed(unjudged.id) : reporter.digest(lacking));
    }
  }

  const evidenceOf = (name: string) =>
    whenDigested(name, (row) => table.frozen(name) ?? gather(row, fleet, store, clock.nowMs()));
  const get = async (name: string) => (await evidenceOf(name)).delivery;

  return {
    get,
    evidenceOf,

    list: () =>
      table.all().map(({ name, terms, createdAt, signedAt }) => ({
        name,
        hostlist: compressHostlist(terms.nodes.map((node) => node.name)),
        profile: terms.profile.name,
        createdAt,
        signedAt,
      })),

    create(name: string, change: TermsChange, actor: string): Promise<Delivery> {
      if (table.get(name)) throw new Refusal(409, `there is already a delivery ${name}`);
      table.add({ name, terms: termsAfter(change, fleet), createdAt: now(), createdBy: actor, signedAt: null });
      return get(name);
    },

    amend(name: string, change: TermsChange, actor: string): Promise<Delivery> {
      const { terms: former } = openRowOf(name);
      const terms = termsAfter(change, fleet, former);
      const changes = changesOfTerms(former, terms);
      const added = changes.length > 0 ? [{ at: now(), by: actor, changes }] : [];
      table.setTerms(name, { ...terms, amendments: [...former.amendments, ...added] });
      return get(name);
    },

    remove: (name: string): void => table.remove(openRowOf(name).name),

    /** By default on every expected node that has joined, so that a missing one does not hold up the rest. */
    startRun(
      name: string,
      asked: { nodes?: string[]; plan?: Plan } & Pick<RunOptions, 'engine' | 'pairs'>,
      idempotencyKey?: string,
    ): Run {
      const { terms } = openRowOf(name);
      const expected = joinedNamesOf(
        terms.nodes.map((node) => node.name),
        fleet.names(),
      );
      const members = new Set(expected);
      const strangers = asked.nodes?.filter((node) => !members.has(node)) ?? [];
      if (strangers.length > 0)
        throw new Refusal(422, `the delivery ${name} does not include ${compressHostlist(strangers)}`);
      const nodes = asked.nodes ?? expected.filter(fleet.has);
      if (nodes.length === 0) throw new Refusal(409, `no node of the delivery ${name} has joined yet`);
      const plan = asked.plan ?? terms.plan;
      const burnIn = plan === 'burn-in' && {
        durationSeconds: terms.durationSeconds,
        allowedErrors: allowedErrorsUnder(terms),
        // A few nodes borrow their partners.
        ...(nodes.length < expected.filter(fleet.has).length && { retest: true }),
      };
      const pairs = asked.pairs ?? (asksEveryPair(terms) && plan !== 'quick' ? 'all' : undefined);
      return runs.start({ ...asked, nodes, profile: terms.profile, plan, pairs, ...burnIn }, idempotencyKey);
    },

    /** In one turn, so that nothing can change between the assessment and the signature. */
    sign: (name: string, { by, note, revision }: { by?: string; note?: string; revision?: string }, actor: string) =>
      whenDigested(name, (): Delivery => {
        const evidence = gather(openRowOf(name), fleet, store, clock.nowMs());
        const { accepted, reasons } = evidence.delivery;
        if (!accepted) throw new Refusal(409, `the delivery ${name} cannot be signed: ${reasons.join('; ')}`);
        if (revision !== undefined && revision !== evidence.delivery.revision)
          throw new Refusal(
            409,
            `the delivery ${name} is not at revision ${oneLine(revision, 40)}; read its status again`,
          );
        const signature = {
          at: now(),
          by: withoutTokens(by ?? actor),
          token: actor,
          note: note && withoutTokens(note),
        };
        const delivery: Delivery = { ...evidence.delivery, state: 'signed', todo: [], signature };
        store.transaction(() => {
          table.sign(name, signature.at, { ...evidence, delivery });
          const change = { at: signature.at, delivery: name, state: 'signed' as const, by: signature.by };
          store.changes.add([{ subject: 'a delivery', change }]);
        });
        return delivery;
      }),
  };
}
