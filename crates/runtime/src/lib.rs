//! What every central service needs: settings, tokens, sites, telemetry and a server.
