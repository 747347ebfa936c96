import { Ajv2020 } from 'ajv/dist/2020.js';
import { expect } from 'vitest';
import { restOf } from './fleet.ts';

/** So that a field which the document leaves out is an error too. */
const closed = (_key: string, value) =>
  value?.type === 'object' && value.properties ? { additionalProperties: false, ...value } : value;

/** Each schema is used a few times, so compiling it is the cost. */
const AJV_OPTIONS = { strict: false, validateFormats: false, inlineRefs: false, code: { optimize: false } };
/** Every server has the same document. */
let ajv;

/** Like `restOf`, but every answer must be one that the server's OpenAPI document describes. */
export async function checkedRestOf(fleet) {
  const rest = restOf(fleet);
  const document = await rest.get('/openapi.json');
  ajv ??= new Ajv2020(AJV_OPTIONS).addSchema(JSON.parse(JSON.stringify(document), closed), 'api');
  const answered = new Set<string>();

  async function call(method: string, path: string, body?, headers?) {
    const answer = await rest.call(method, path, body, headers);
    const verb = method.toLowerCase();
    const route = Object.keys(document.paths).find(
      (each) => document.paths[each][verb] && new RegExp(`^${each.replace(/\{\w+\}/g, '[^/?]+')}(\\?|$)`).test(path),
    );
    const described = document.paths[route]?.[verb].responses[answer.status];
    expect(
      described,
      `${method} ${path} answered ${answer.status}: ${JSON.stringify(answer.body).slice(0, 300)}`,
    ).toBeDefined();
    answered.add(`${method} ${route}`);
    if (described.content) {
      const pointer = [
        'paths',
        route,
        verb,
        'responses',
        answer.status,
        'content',
        answer.type.split(';')[0],
        'schema',
      ];
      const validate = ajv.getSchema(
        `api#/${pointer.map((key) => encodeURIComponent(String(key).replaceAll('/', '~1'))).join('/')}`,
      );
      expect(validate, `${method} ${path} answered ${answer.type}`).toBeDefined();
      expect(validate(answer.body) ? [] : validate.errors, `${method} ${path}`).toEqual([]);
    }
    return answer;
  }
  return { ...rest, call, get: async (path: string) => (await call('GET', path)).body, document, answered };
}
