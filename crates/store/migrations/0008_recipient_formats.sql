-- The format that was chosen for a webhook, as the name of a WebhookFormat. Without a row, its host decides.
-- A table of its own, as release 0.1.0 inserts into recipients by position.
CREATE TABLE recipient_formats (
    recipient_id TEXT PRIMARY KEY,
    format TEXT NOT NULL
);
