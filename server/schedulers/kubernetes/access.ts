import pLimit from 'p-limit';
import { z } from 'zod';
import { messageOf } from '../../../shared/errors.ts';
import type { KubernetesApi } from '../../../shared/kubernetes.ts';
import type { KubernetesConfig } from '../../config.ts';
import { Refusal } from '../../refusal.ts';

// What Kubernetes says of who an agent is, and of what the server may do.

const AUDIENCE = 'gpugate';
const NODE_KEY = 'authentication.kubernetes.io/node-name';
const REVIEWS_AT_ONCE = 4;

const reviewSchema = z.object({
  status: z.object({
    authenticated: z.boolean().default(false),
    audiences: z.array(z.string()).default([]),
    user: z
      .object({ username: z.string().optional(), extra: z.record(z.string(), z.array(z.string())).default({}) })
      .prefault({}),
  }),
});

/** A pod's token names the node that the pod runs on, so no agent can join as another. */
export function createPodCheck(api: KubernetesApi, { namespace, agentAccount }: KubernetesConfig) {
  const inTurn = pLimit(REVIEWS_AT_ONCE);
  return async (token: string, node: string): Promise<void> => {
    const body = { spec: { token, audiences: [AUDIENCE] } };
    const { status } = await inTurn(() =>
      api.call('POST', '/apis/authentication.k8s.io/v1/tokenreviews', reviewSchema, body),
    ).catch((error: unknown) => {
      throw new Refusal(503, `the pod's token cannot be checked: ${messageOf(error)}`);
    });
    if (!status.authenticated || !status.audiences.includes(AUDIENCE))
      throw new Refusal(401, `Kubernetes does not know the token as one for ${AUDIENCE}`);
    if (!agentAccount || status.user.username !== `system:serviceaccount:${namespace}:${agentAccount}`)
      throw new Refusal(403, `${status.user.username} is not the agents' service account`);
    const [own] = status.user.extra[NODE_KEY] ?? [];
    if (!own) throw new Refusal(403, "the token names no node: it must be a pod's, on Kubernetes 1.30 or later");
    if (own !== node) throw new Refusal(403, `the pod runs on ${own}, and cannot join as ${node}`);
  };
}

/** Each as "patch nodes/status". */
export async function missingRights(api: KubernetesApi, config: KubernetesConfig): Promise<string[]> {
  const { namespace, placeholder, agentAccount, caConfigMap } = config;
  const may = (verbs: string, resource: string, rest = {}) =>
    verbs.split(' ').map((verb) => ({ verb, resource, subresource: '', ...rest }));
  const needed = [
    ...may('get list watch patch', 'nodes'),
    ...may('patch', 'nodes', { subresource: 'status' }),
    ...may('list watch', 'pods'),
    ...may('create', 'events', { namespace: 'default' }),
    ...(placeholder ? may('get create delete', 'pods', { namespace }) : []),
    ...(agentAccount ? may('create', 'tokenreviews', { group: 'authentication.k8s.io' }) : []),
    ...(caConfigMap ? may('patch', 'configmaps', { namespace, name: caConfigMap }) : []),
  ];
  const answerSchema = z.object({ status: z.object({ allowed: z.boolean() }) });
  const answers = await Promise.all(
    needed.map((resourceAttributes) =>
      api.call('POST', '/apis/authorization.k8s.io/v1/selfsubjectaccessreviews', answerSchema, {
        spec: { resourceAttributes },
      }),
    ),
  );
  return needed
    .filter((_, at) => !answers[at]?.status.allowed)
    .map(({ verb, resource, subresource }) => `${verb} ${resource}${subresource && `/${subresource}`}`);
}
