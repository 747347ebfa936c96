const BUILT_IN_UNNAMED = `
  json IN (SELECT value ->> 'profile' FROM runs, json_each(runs.spec_json, '$.candidates'))
  AND json NOT IN (SELECT spec_json ->> 'profile' FROM runs WHERE spec_json ->> 'profile' IS NOT NULL)`;

/** Format 2 did not mark a profile that nobody had named. It is one that some run chose from, and that none named. */
export const CHOSEN_PROFILES = `
  INSERT INTO profiles SELECT hash || '-chosen', json_set(json, '$.chosen', json('true')) FROM profiles WHERE ${BUILT_IN_UNNAMED};

  UPDATE nodes SET profile_hash = profile_hash || '-chosen' WHERE profile_hash || '-chosen' IN (SELECT hash FROM profiles);
`;
