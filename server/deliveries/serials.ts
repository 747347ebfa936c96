import { isPresent } from '../../shared/collections.ts';
import type { ApprovedSubstitution, ListedSerial } from '../../shared/delivery.ts';
import type { Repair } from '../../shared/operations.ts';
import type { InventoryPart } from '../engine/model/digest.ts';
import { serialKey } from './serial-cells.ts';

/** What one run's probes found in a node. */
export interface PartsReading {
  at: string;
  parts(): InventoryPart[];
}

export interface SerialCheck {
  notFound: string[];
  /** Listed serials of a kind that the node does not report at all. */
  unreadable: string[];
  substitutions: ApprovedSubstitution[];
  /** Parts of the kinds that were not found, which the list does not have. */
  unlisted: { kind: InventoryPart['kind']; name: string; slot: string; serial: string }[];
}

const keysOf = (parts: readonly InventoryPart[]) =>
  new Set(parts.flatMap(({ serial, uuid }) => [serial, uuid].filter(isPresent).map(serialKey)));
const isGpuUuid = (value: string) => /^GPU-[\da-f]{8}-/i.test(value);
const firstParts = (readings: readonly PartsReading[]) =>
  readings.find((reading) => reading.parts().length > 0)?.parts() ?? [];

/** Holds a node's parts against the vendor's list. `readings` and `repairs` are its own, the oldest first. */
export function checkSerials(
  node: string,
  listed: readonly ListedSerial[],
  readings: readonly PartsReading[],
  repairs: readonly Repair[],
): SerialCheck {
  const check: SerialCheck = { notFound: [], unreadable: [], substitutions: [], unlisted: [] };
  if (listed.length === 0) return check;
  const present = firstParts(readings.toReversed());
  // Most serials are listed just as they are read, and a thousand nodes have many.
  if (listed.every(({ value }) => present.some(({ serial }) => serial === value))) return check;
  const presentKeys = keysOf(present);
  const absent = listed.filter(({ value }) => !presentKeys.has(serialKey(value)));

  // Each part stands in for one listed serial at most.
  const taken = new Set(listed.map(({ value }) => serialKey(value)));
  const original = firstParts(readings);
  const slotOf = (serial: string) => original.find((part) => keysOf([part]).has(serialKey(serial)))?.slot;
  const anyFound = listed.some(({ kind, value }) => kind === 'any' && presentKeys.has(serialKey(value)));

  /** A repair approves what was put in between the delivery's first reading and the first one after it. */
  function fittedFor({ kind, value }: ListedSerial) {
    const slot = slotOf(value);
    // Two GPUs may share a serial, so one that is listed by its UUID is replaced by another UUID.
    const idOf = (part: InventoryPart) => (isGpuUuid(value) ? part.uuid : part.serial);
    for (const repair of repairs) {
      const after = keysOf(firstParts(readings.filter(({ at }) => at >= repair.at)));
      const part = present.find((each) => {
        const key = serialKey(idOf(each) ?? '');
        // A part that was never seen can only have been in a slot that read as empty.
        const fits = slot ? each.slot === slot : !original.some((old) => old.slot === each.slot && old.serial);
        return (
          fits &&
          (kind === 'any' || kind === each.kind) &&
          after.has(key) &&
          !taken.has(key) &&
          !keysOf(original).has(key)
        );
      });
      const serial = part && idOf(part);
      if (serial) return { serial, repair };
    }
    return undefined;
  }

  for (const serial of absent) {
    const named = namedSubstituteOf(serial.value, repairs);
    const isPresent = named && presentKeys.has(serialKey(named.serial)) && !taken.has(serialKey(named.serial));
    const found = isPresent ? named : fittedFor(serial);
    if (found) {
      taken.add(serialKey(found.serial));
      check.substitutions.push({
        node,
        listed: serial.value,
        found: found.serial,
        approvedAt: found.repair.at,
        approvedBy: found.repair.by,
      });
      continue;
    }
    const kind = serial.kind === 'any' ? 'system' : serial.kind;
    const isReadable =
      present.some((part) => part.kind === kind && (isGpuUuid(serial.value) ? part.uuid : part.serial)) ||
      (serial.kind === 'any' && anyFound);
    (isReadable ? check.notFound : check.unreadable).push(serial.value);
  }

  const lost = absent.filter(({ value }) => check.notFound.includes(value));
  const isListed = (part: InventoryPart) => [...keysOf([part])].some((key) => taken.has(key));
  // A serial of no stated kind is of one that the list has others of, or else the machine's own.
  const mayBe = ({ kind }: InventoryPart) =>
    lost.some((each) =>
      each.kind === 'any'
        ? kind === 'system' || present.some((part) => part.kind === kind && isListed(part))
        : each.kind === kind,
    );
  check.unlisted = present
    .filter((part) => mayBe(part) && !isListed(part))
    .flatMap(({ kind, name, slot, serial, uuid }) => {
      const fitted = (lost.some(({ value }) => isGpuUuid(value)) && uuid) || serial;
      return fitted ? { kind, name, slot, serial: fitted } : [];
    });
  return check;
}

/** Follows the substitutions that repairs have named, since a replacement may be replaced in turn. */
function namedSubstituteOf(listed: string, repairs: readonly Repair[]) {
  let last: { serial: string; repair: Repair } | undefined;
  for (const repair of repairs) {
    const next = repair.substitutions.find(({ from }) =>
      [listed, last?.serial ?? listed].map(serialKey).includes(serialKey(from)),
    );
    if (next) last = { serial: next.to, repair };
  }
  return last;
}
