export const OPERATIONS_SCHEMA = `
  -- The rest of a node's record.
  ALTER TABLE nodes ADD COLUMN life_json TEXT NOT NULL DEFAULT '{}';

  CREATE TABLE waivers (id TEXT PRIMARY KEY, json TEXT NOT NULL) STRICT;

  CREATE TABLE maintenance (node TEXT PRIMARY KEY, json TEXT NOT NULL) STRICT;

  CREATE TABLE repairs (id INTEGER PRIMARY KEY, node TEXT NOT NULL, json TEXT NOT NULL) STRICT;

  CREATE TABLE sightings (node TEXT PRIMARY KEY, at_ms INTEGER NOT NULL) STRICT;

  -- Written before a rolling run drains a node, and deleted once the node is back.
  CREATE TABLE drains (node TEXT PRIMARY KEY, run_id TEXT NOT NULL) STRICT;
`;
