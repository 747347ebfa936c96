import { cachedBy } from '../../../shared/collections.ts';
import type { Facts } from '../../../shared/facts/index.ts';
import { equipmentOf } from '../kit/fabric-ports.ts';
import { gpuAddressesOf, gpuDeviceIdsOf, hasNvswitches, isNvswitchBoard, isSlice } from '../kit/gpu-board.ts';
import { leastGpus, needsGpus, needsRdma, rdmaHardware } from '../model/hardware.ts';
import type { Equipment } from '../model/layout.ts';
import type { Profile } from '../model/profile.ts';
import { GENERIC_PROFILE, isSameProfile, NO_PROFILE, UNKNOWN_BOARD_PROFILE } from '../model/profile.ts';
import type { Attempt, Candidate, RunSpec } from '../model/run.ts';
import { expectationsIn, mostOf, tallyOf, withInferred } from './infer.ts';

const isGeneric = ({ name }: Profile) => name === GENERIC_PROFILE || name === UNKNOWN_BOARD_PROFILE;

/** Every round asks again, and an attempt never changes. */
const equipmentIn = cachedBy(({ results }: Attempt) => equipmentOf(results[0]?.facts ?? {}));

/** Each node's profile, with what it leaves to the fleet filled in. Equal profiles are one object, and so make one cohort. */
export function profilesOf(spec: RunSpec, probes: ReadonlyMap<string, Attempt>): (node: string) => Profile {
  const formers = new Map(spec.formerProfiles.flatMap(({ profile, nodes }) => nodes.map((node) => [node, profile])));
  const had = new Map(Object.entries(spec.formerEquipment ?? {}));
  const own = new Map(
    spec.nodes.map((node) => {
      const probe = probes.get(node);
      return [node, mostOf(had.get(node), probe && equipmentIn(probe))];
    }),
  );
  const expectedOf = expectationsIn([...tallyOf([...own.values()]), ...(spec.elsewhere?.equipment ?? [])]);

  const copies = new Map<string, Profile>();
  const answersFor = cachedBy((_: Profile) => new Map<string, Profile>());
  return (node) => {
    const equipment = own.get(node);
    const facts = probes.get(node)?.results[0]?.facts ?? {};
    const expected = equipment && expectedOf(equipment);
    const open = spec.profile ?? chooseProfile(facts, spec.candidates, formers.get(node), expected);
    const key = JSON.stringify(open.inferred ? { ...expected, clique: undefined } : null);
    const known = answersFor(open).get(key);
    if (known) return known;
    const filled = withInferred(open, expected);
    const profile = copies.get(JSON.stringify(filled)) ?? filled;
    copies.set(JSON.stringify(filled), profile);
    answersFor(open).set(key, profile);
    return profile;
  };
}

function isUsualBuild(profile: Profile, expected: Equipment | undefined): boolean {
  const { ports = 0, rateGbps = null } = rdmaHardware.of(profile);
  return !profile.inferred && expected?.ports === ports && expected.rateGbps === rateGbps && !expected.isHardToFill;
}

/** With the very links that it states, so that its limits are those of a node for which it was named. */
const asChosen = cachedBy(
  ({ profile, chosen }: Candidate): Profile => ({
    ...profile,
    chosen: true,
    ...(needsRdma(profile) && chosen && { inferred: chosen.inferred }),
  }),
);

/** For a run that names none. A node keeps one that was named for it, and losing hardware never lowers its limits. */
function chooseProfile(
  facts: Facts,
  candidates: readonly Candidate[],
  former: Profile | undefined,
  expected: Equipment | undefined,
): Profile {
  const match = candidateFor(facts, candidates, expected?.gpus ?? 0);
  if (!match) return former ?? NO_PROFILE;
  const byHardware = isUsualBuild(match.profile, expected) ? asChosen(match) : (match.chosen ?? match.profile);
  if (!former || !needsGpus(former)) return byHardware;
  const named = candidates.find(({ profile }) => isSameProfile(profile, former));
  const isForOtherGpus = named && named !== match && !named.deviceIds.some((id) => match.deviceIds.includes(id));
  const isLesser = isGeneric(byHardware) && !isGeneric(former);
  return !isLesser && (former.chosen || (isForOtherGpus && !isGeneric(byHardware))) ? byHardware : former;
}

/** By the GPUs' model. Only a board with no NVSwitch counts as the smaller one, so that a node that lost GPUs does not. */
function candidateFor(facts: Facts, candidates: readonly Candidate[], formerGpuCount: number): Candidate | undefined {
  const gpuCount = Math.max(gpuAddressesOf(facts).length, facts.gpus?.value?.gpus.length ?? 0);
  if (gpuCount === 0) return undefined;
  const ids = gpuDeviceIdsOf(facts);
  const [usual, smaller] = candidates.filter(({ deviceIds }) => ids.some((id) => deviceIds.includes(id)));
  const named = (name: string) => candidates.find(({ profile }) => profile.name === name);
  if (!usual) return (isNvswitchBoard(facts) && named(UNKNOWN_BOARD_PROFILE)) || named(GENERIC_PROFILE);
  if (isSlice(facts) && leastGpus(usual.profile) > gpuCount) return named(GENERIC_PROFILE);
  const isSmaller =
    smaller && !hasNvswitches(facts) && Math.max(gpuCount, formerGpuCount) <= leastGpus(smaller.profile);
  return isSmaller ? smaller : usual;
}
