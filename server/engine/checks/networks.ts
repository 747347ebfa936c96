import type { IpInterface } from '../../../shared/facts/ip.ts';
import { plural } from '../../../shared/text.ts';
import { type IpNetwork, interfacesOn, ipNetworksOf, networkLimits } from '../kit/ip-networks.ts';
import { defineCheck } from '../model/check.ts';
import { defineCodes, type FindingDetails, outcome } from '../model/outcome.ts';
import { namedPart } from '../model/part.ts';
import { severityOf } from '../model/profile.ts';

const codes = defineCodes({
  'network.down': {
    meaning: "A network's interface is missing, has no link, or has no address",
    remedy: "Check the cable, the switch's port and the node's network config.",
  },
  'network.mtu': {
    meaning: "An interface's MTU is not the profile's",
    remedy: "Set it in the node's network config, and on the switch.",
  },
  'network.bond': {
    meaning: 'A bond has too few members up',
    remedy: "Check the member's cable, and LACP on the switch.",
  },
  'network.vlan': {
    meaning: "An interface is not on the profile's VLAN",
    remedy: "Correct it in the node's network config.",
  },
  'network.route': {
    meaning: 'A route is missing, or leaves through another network',
    remedy: "Correct it in the node's network config.",
  },
});

type Fault = [key: keyof IpNetwork, code: keyof typeof codes.table, FindingDetails];

const asIpPrints = (route = '') => (route === '0.0.0.0/0' ? 'default' : route.replace(/\/32$/, ''));

export const networks = defineCheck({
  id: 'networks',
  summary: 'The compute, storage and management interfaces are up, with their MTU, bond, VLAN and route.',
  needs: ['interfaces', 'routes'],
  dependsOn: [],
  limits: [networkLimits],
  codes: [codes],
  requiredBy: (profile) => ipNetworksOf(profile).length > 0,
  judge: ({ facts, profile }) =>
    ipNetworksOf(profile).map((network) => {
      const { name, count = 1, route } = network;
      const own = interfacesOn(network, facts.interfaces);
      const faults = own.flatMap((each) => faultsOf(each, network, facts.interfaces.interfaces));
      if (own.length < count) {
        const message = `the ${name} network has ${plural(own.length, 'interface')} named ${network.interface}, not ${count}`;
        faults.push(['interface', 'network.down', { observed: own.length, expected: count, message }]);
      }
      const routed = facts.routes.routes.some(
        ({ destination, device }) => destination === asIpPrints(route) && own.some((each) => each.name === device),
      );
      // An interface that is down takes its routes with it.
      if (route && !routed && !faults.some(([, code]) => code === 'network.down')) {
        faults.push([
          'route',
          'network.route',
          { expected: route, message: `there is no route to ${route} through ${network.interface}` },
        ]);
      }
      return outcome(
        faults.map(([key, code, details]) => codes.at(severityOf(profile, `networks.${name}.${key}`), code, details)),
        namedPart(name),
      );
    }),
});

function faultsOf(own: IpInterface, { mtuBytes, bondMembers, vlan }: IpNetwork, all: IpInterface[]): Fault[] {
  const { name: part } = own;
  if (!own.carrier || own.addresses.every(({ scope }) => scope === 'link')) {
    return [['interface', 'network.down', { part, message: `${part} has no ${own.carrier ? 'address' : 'link'}` }]];
  }
  const bond = own.bond ?? all.find(({ name }) => name === own.parent)?.bond;
  const membersUp = bond?.members.filter(({ miiStatus }) => miiStatus?.toUpperCase() === 'UP').length ?? 0;
  const faults: Fault[] = [];
  const compare = (key: keyof IpNetwork, code: Fault[1], what: string, observed: number | null, expected: number) =>
    faults.push([
      key,
      code,
      {
        part,
        observed: observed ?? 'none',
        expected,
        message: `${part} has ${what} ${observed ?? 'none'}, not ${expected}`,
      },
    ]);
  if (mtuBytes && own.mtuBytes !== mtuBytes) compare('mtuBytes', 'network.mtu', 'an MTU of', own.mtuBytes, mtuBytes);
  if (bondMembers && membersUp < bondMembers)
    compare('bondMembers', 'network.bond', 'bond members up:', membersUp, bondMembers);
  if (vlan && own.vlanId !== vlan) compare('vlan', 'network.vlan', 'VLAN', own.vlanId, vlan);
  return faults;
}
