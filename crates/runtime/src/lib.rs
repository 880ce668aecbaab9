//! What every central service needs: settings, tokens, sites, telemetry and a server.

mod access;
pub mod audit;
mod budget;
mod cache;
mod context;
mod guard;
pub mod health;
mod models;
mod otlp;
mod peers;
mod probes;
mod rate;
mod restore;
mod server;
mod settings;
mod sites;
pub mod telemetry;
mod tls;
pub mod tokens;
mod work;

pub use access::{Action, CONTINUAL_LEARNING, Caller, SYSTEM, Scope, role_name};
pub use context::{Context, Deployment};
pub use models::{ModelFile, ModelKind, Models};
pub use peers::{Peer, Peers};
pub use probes::serve_probes;
pub use rate::SiteLimits;
pub use restore::Restore;
pub use server::{Listener, Routes, guarded};
pub use settings::{ServerSettings, USUAL_KEPT_DAYS, kept_for, plant_records_kept_for, setting};
pub use sites::{AppliedSite, Sites, StoredRevision};
pub use tls::provider as tls_provider;
pub use work::{aside, is_transient};
