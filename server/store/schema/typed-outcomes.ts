const REASON = "(json ->> 'reason')";

/** Format 2 kept an outcome's part and its cause as English. This reads those words for the last time. */
export const TYPED_OUTCOMES = `
  UPDATE outcomes SET json = json_set(json, '$.part', CASE
    WHEN part = '' THEN json_object('kind', 'node')
    WHEN part GLOB 'rail [0-9]*' THEN json_object('kind', 'rail', 'rail', CAST(substr(part, 6) AS INTEGER))
    WHEN part GLOB 'GPU [0-9]*' THEN json_object('kind', 'gpu', 'index', CAST(substr(part, 5) AS INTEGER))
    ELSE json_object('kind', 'named', 'name', part) END);

  UPDATE outcomes SET json = json_remove(json_set(json, '$.cause', CASE
    WHEN ${REASON} GLOB 'not tested because of *' THEN json_object('kind', 'finding', 'code', substr(${REASON}, 23))
    WHEN ${REASON} GLOB 'not tested because * failed it'
      THEN json_object('kind', 'failed-test', 'test', substr(${REASON}, 20, length(${REASON}) - 29))
    WHEN ${REASON} GLOB 'fabric.*: *' THEN json_object('kind', 'fabric',
      'code', substr(${REASON}, 1, instr(${REASON}, ': ') - 1), 'message', substr(${REASON}, instr(${REASON}, ': ') + 2))
    WHEN ${REASON} GLOB 'all * of rail * are inactive' THEN json_object('kind', 'outage', 'message', ${REASON})
    WHEN ${REASON} = 'the run ended before it was measured' THEN json_object('kind', 'unfinished')
    ELSE json_object('kind', 'other', 'text', ${REASON}) END), '$.reason')
  WHERE ${REASON} IS NOT NULL;

  UPDATE outcomes SET json = json_set(json, '$.inMaintenance', json('true'))
  WHERE EXISTS (SELECT 1 FROM json_each(outcomes.json, '$.findings') WHERE value ->> 'message' GLOB '* (in maintenance)');
`;
