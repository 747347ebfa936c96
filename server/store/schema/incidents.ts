export const INCIDENTS_SCHEMA = `
  CREATE TABLE quarantines (node TEXT PRIMARY KEY, json TEXT NOT NULL) STRICT;

  -- What has befallen each node. The key is the same whenever one event is told again.
  CREATE TABLE journal (
    node TEXT NOT NULL,
    kind TEXT NOT NULL,
    key TEXT NOT NULL,
    at_ms INTEGER NOT NULL,
    text TEXT NOT NULL,
    PRIMARY KEY (node, kind, key)
  ) STRICT;
  CREATE INDEX journal_by_time ON journal (at_ms);

  -- By a hash, since a receiver's address is often its secret.
  CREATE TABLE receivers (hash TEXT PRIMARY KEY, change_id INTEGER NOT NULL) STRICT;

  -- Each node's figures in its last runs. They outlast the runs.
  CREATE TABLE trends (node TEXT NOT NULL, run_id TEXT NOT NULL, json TEXT NOT NULL, UNIQUE (node, run_id)) STRICT;
`;
