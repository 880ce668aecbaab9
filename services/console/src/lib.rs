//! The pages that the hub serves.
//!
//! The console holds no state and no rights of its own: it calls the public API with the signed-in user's token.

mod alarms;
mod answer;
mod assets;
mod client;
mod failure;
mod fleet;
mod guard;
mod recipients;
mod reports;
mod session;
mod site;
mod view;

use api::{Connection, MAX_FILE_MESSAGE_BYTES};
use axum::{
    Router,
    extract::DefaultBodyLimit,
    middleware,
    routing::{get, post},
};

use crate::{
    failure::Failure,
    session::User,
    site::{add, calibration, corrections, filter, models, overview, plant, records, setup, upkeep},
};

#[derive(Clone)]
pub struct Console {
    /// Carries no token.
    pub api: Connection,
    /// For a hub that is served over TLS.
    pub secure_cookie: bool,
    pub sign_in_by_link: bool,
}

/// Every page. Only `/sign-in`, `/sign-out` and `/static/` answer without a token.
pub fn router(console: Console) -> Router {
    let site = Router::new()
        .route("/", get(overview::page))
        .route("/alarms", get(records::alarms))
        .route("/events", get(records::events))
        .route("/corrections", get(corrections::page).post(corrections::correct))
        .route("/corrections/{event}/undo", post(corrections::undo))
        .route("/reports", get(records::reports))
        .route("/verify", post(records::verify))
        .route("/setup", get(setup::page).post(setup::save))
        .route("/gateways/{gateway}/command", post(setup::gateway_command))
        .route("/calibration", get(calibration::page))
        .route("/activate", post(models::activate))
        .route(
            "/points/{point}/reference",
            post(calibration::upload).layer(DefaultBodyLimit::max(MAX_FILE_MESSAGE_BYTES)),
        )
        .route("/points/{point}/check", post(upkeep::record_check))
        .route("/points/{point}/module", post(upkeep::replace_module))
        .route("/points/{point}/maintenance", post(upkeep::set_maintenance))
        .route("/beds/{bed}/change", post(filter::record_change))
        .route("/beds/{bed}/undo", post(filter::undo_change))
        .route("/beds/{bed}/deny", post(filter::deny_change))
        .route("/beds/{bed}/efficiency", post(filter::record_efficiency))
        .route("/plants/{plant}/mode", post(plant::switch_mode))
        .route("/accept", post(plant::accept));
    Router::new()
        .route("/", get(fleet::page))
        .nest("/sites/{site}", site)
        .route("/add-site", get(add::page).post(add::add))
        .route("/alarms", get(alarms::page))
        .route("/alarms/acknowledge", post(alarms::acknowledge))
        .route("/alarms/recipients", get(recipients::page).post(recipients::add))
        .route("/alarms/recipients/{recipient}/test", post(recipients::test))
        .route("/alarms/recipients/{recipient}/remove", post(recipients::remove))
        .route("/reports", get(reports::page))
        .route("/reports/issue", post(reports::issue))
        .route("/reports/download", get(reports::download))
        .route("/sign-in", get(session::page).post(session::sign_in))
        .route("/sign-out", post(session::sign_out))
        .route("/static/{name}", get(assets::serve))
        .fallback(async |_: User| Failure::not_found("page"))
        .layer(middleware::from_fn(guard::protect))
        .with_state(console)
}
