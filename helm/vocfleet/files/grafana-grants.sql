-- All that the dashboards' role may read. The tables' owner runs this once a service has made them.
GRANT SELECT ON sites, journal_heads, stage_shards, stage_members TO vocfleet_grafana;
