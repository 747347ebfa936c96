export const CHANGES_SCHEMA = `
  -- Only ever appended to, and trimmed from the old end. A subject is a node, or one place in the fabric.
  CREATE TABLE changes (id INTEGER PRIMARY KEY AUTOINCREMENT, subject TEXT NOT NULL, json TEXT NOT NULL) STRICT;
  CREATE INDEX changes_by_subject ON changes (subject);
`;
