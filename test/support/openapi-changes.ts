const RANKS = [undefined, 'join', 'read', 'operator', 'admin'];
const BOUNDS = {
  minimum: 1,
  exclusiveMinimum: 1,
  minLength: 1,
  minItems: 1,
  maximum: -1,
  exclusiveMaximum: -1,
  maxLength: -1,
  maxItems: -1,
};

/** What a client written against `before` would trip over in `after`. Additions are no trouble. */
export function breakingChanges(before, after): string[] {
  /** A schema as a list of plain alternatives, one for each type. */
  function formsOf(document, schema) {
    if (schema.$ref) return formsOf(document, document.components.schemas[schema.$ref.split('/').at(-1)]);
    const alternatives = schema.anyOf ?? schema.oneOf;
    if (alternatives) return alternatives.flatMap((each) => formsOf(document, each));
    if (schema.allOf) {
      const parts = schema.allOf.map((each) => formsOf(document, each));
      const firsts = parts.map(([first]) => first);
      const properties = Object.assign({}, ...firsts.map((part) => part.properties));
      return [{ ...Object.assign({}, ...firsts), properties, required: firsts.flatMap((part) => part.required ?? []) }];
    }
    return [schema.type]
      .flat()
      .map((type) => ({ ...schema, type, enum: 'const' in schema ? [schema.const] : schema.enum }));
  }

  /** In a request the new schema must take all that the old one took. In a response it is the other way round. */
  function compare(old, now, way, where, depth = 0): string[] {
    if (!old || !now || depth > 24) return [];
    const [olds, nows] = [formsOf(before, old), formsOf(after, now)];
    const [given, taken] = way === 'request' ? [olds, nows] : [nows, olds];
    return given.flatMap((form) => {
      const fitting = taken.filter(
        ({ type }) => type === undefined || type === form.type || (type === 'number' && form.type === 'integer'),
      );
      const tries = fitting.map((other) =>
        compareForms(...(way === 'request' ? [form, other] : [other, form]), way, where, depth),
      );
      const lack = `${where} ${way === 'request' ? 'no longer takes' : 'may now be'} ${form.type ?? 'anything'}`;
      return tries.sort((a, b) => a.length - b.length)[0] ?? [lack];
    });
  }

  function compareForms(old, now, way, where, depth): string[] {
    const problems = [];
    const missingFrom = (list = [], other = []) => list.filter((each) => !other.includes(each));
    for (const [name, schema] of Object.entries(old.properties ?? {})) {
      if (!now.properties?.[name]) problems.push(`${where}.${name} is gone`);
      else problems.push(...compare(schema, now.properties[name], way, `${where}.${name}`, depth + 1));
    }
    for (const key of ['items', 'additionalProperties'])
      if (typeof old[key] === 'object' && typeof now[key] === 'object')
        problems.push(...compare(old[key], now[key], way, `${where}[]`, depth + 1));
    if (way === 'response') {
      const loosened = missingFrom(old.required, now.required).filter((name) => now.properties?.[name]);
      return [...problems, ...loosened.map((name) => `${where}.${name} may now be absent`)];
    }
    problems.push(...missingFrom(now.required, old.required).map((name) => `${where}.${name} is now required`));
    if (now.enum)
      problems.push(
        ...missingFrom(old.enum ?? ['any value'], now.enum).map((value) => `${where} no longer takes ${value}`),
      );
    if (now.pattern && now.pattern !== old.pattern) problems.push(`${where} has another pattern`);
    for (const [bound, sign] of Object.entries(BOUNDS))
      if (now[bound] * sign > (old[bound] ?? -sign * Infinity) * sign) problems.push(`${where} has a tighter ${bound}`);
    return problems;
  }

  const compareContent = (old, now, way, where) =>
    Object.entries(old?.content ?? {}).flatMap(([type, { schema }]) =>
      now?.content?.[type] ? compare(schema, now.content[type].schema, way, where) : [`${where} is no longer ${type}`],
    );

  const parametersOf = ({ parameters = [] }) => ({
    type: 'object',
    properties: Object.fromEntries(parameters.map(({ name, schema }) => [name, schema])),
    required: parameters.flatMap(({ name, required }) => (required ? name : [])),
  });
  const rankOf = ({ security = [{}] }) => Math.min(...security.map(({ bearer }) => RANKS.indexOf(bearer?.[0])));

  return Object.entries(before.paths).flatMap(([path, methods]) =>
    Object.entries(methods).flatMap(([method, old]) => {
      const route = `${method} ${path}`;
      const now = after.paths[path]?.[method];
      if (!now) return [`${route} is gone`];
      return [
        ...(rankOf(now) > rankOf(old) ? [`${route} needs a higher role`] : []),
        ...(now.requestBody?.required && !old.requestBody?.required ? [`${route} now needs a body`] : []),
        ...compare(parametersOf(old), parametersOf(now), 'request', `${route} parameters`),
        ...compareContent(old.requestBody, now.requestBody, 'request', `${route} body`),
        ...Object.entries(old.responses)
          .filter(([status]) => status < '300')
          .flatMap(([status, response]) =>
            now.responses[status]
              ? compareContent(response, now.responses[status], 'response', `${route} ${status}`)
              : [`${route} no longer answers ${status}`],
          ),
      ];
    }),
  );
}
