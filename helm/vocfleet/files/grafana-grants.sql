-- All that the dashboards' role may read. The tables' owner runs this once a service has made them.
-- Not among them: tokens, the audit log, recipients (a webhook's address is a secret), descriptions and models.
GRANT SELECT ON
    sites, events, alarms,
    minute_averages, current_minute_averages, current_hour_averages, current_day_averages,
    filter_status, filter_hours, plant_advice, plant_savings,
    journal_heads, stage_shards, stage_members
TO vocfleet_grafana;
